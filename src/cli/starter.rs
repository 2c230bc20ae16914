//! Makes the commented experiment that `runner init` writes.

use std::path::Path;

use indexmap::IndexMap;

use super::starter_suite::SuiteCommand;
use crate::config::expr::Template;

/// The names that expressions reserve, which a parameter made from an option must not take.
const RESERVED_NAMES: [&str; 11] = ["time", "host", "range", "and", "or", "not", "in", "is", "if", "else", "none"];

/// An experiment that measures `command` in the folder `cwd`. Without a command, it measures `sleep`.
pub fn experiment(command: &[String], cwd: &Path) -> String {
    let (params, run) = if command.is_empty() {
        ("seconds = [0.01, 0.02, 0.04]\n".into(), r#""sleep", "{{ seconds }}""#.into())
    } else {
        parameterise(command)
    };
    let cwd = if cwd.as_os_str().is_empty() || command.is_empty() {
        String::new()
    } else {
        format!("cwd = {}\n", literal(&cwd.to_string_lossy()))
    };
    if let Some(suite) = SuiteCommand::recognise(command) {
        let added = suite.added.iter().map(|word| format!("\"{word}\""));
        let run = command.iter().map(|word| literal(word)).chain(added).collect::<Vec<_>>().join(", ");
        let from = suite.own_file.as_deref().map(literal).or(suite.added_file().map(|file| format!("\"{file}\"")));
        let from = from.map(|file| format!("from = {file}\n")).unwrap_or_default();
        let keys = format!("run = [{run}]\nsuite = \"{}\"\n{from}{cwd}", suite.harness.name());
        return include_str!("starter_suite.toml").replacen("@COMMAND@\n", &keys, 1);
    }
    include_str!("starter.toml").replacen("@COMMAND@\n", &format!("run = [{run}]\n{cwd}"), 1).replacen(
        "@PARAMS@\n",
        &params,
        1,
    )
}

/// The lines of `[params]` and the items of `run`, with each numeric option made an axis.
fn parameterise(command: &[String]) -> (String, String) {
    let mut params: IndexMap<String, &str> = IndexMap::new();
    let mut run = Vec::new();
    // The starter file uses the command backend, whose metrics and variables are taken too.
    let info = crate::backend::info("command");
    let taken = [&RESERVED_NAMES, info.secondary_metrics, info.variables].concat();
    for (index, word) in command.iter().enumerate() {
        let (option, prefix, value) = match word.split_once('=') {
            Some((option, value)) => (option, &word[..=option.len()], value),
            // The value is attached to the option, as in `-T2`, or is the whole option, as a compressor's `-3` is.
            None if index > 0
                && is_short_option(word)
                && (word.len() > 2 && !word[1..].starts_with(char::is_numeric)
                    || !command[index - 1].starts_with('-')) =>
            {
                let (prefix, value) = word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
                (if prefix == "-" { "-level" } else { prefix }, prefix, value)
            }
            None => (index.checked_sub(1).map_or("", |before| command[before].as_str()), "", word.as_str()),
        };
        let name = option.trim_start_matches('-').replace('-', "_");
        let is_name = option.starts_with('-')
            && name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // A number becomes a parameter only if it would be written back exactly as it was given.
        let is_number = value.parse::<i64>().is_ok_and(|whole| whole.to_string() == value)
            || value.parse::<f64>().is_ok_and(|real| real.is_finite() && format!("{real:?}") == value);
        if is_name && is_number && !taken.contains(&name.as_str()) && !params.contains_key(&name) {
            run.push(format!("\"{prefix}{{{{ {name} }}}}\""));
            params.insert(name, value);
        } else {
            run.push(literal(word));
        }
    }
    (params.iter().map(|(name, value)| format!("{name} = [{value}]\n")).collect(), run.join(", "))
}

/// Whether a word is a dash, at most one letter, and digits.
fn is_short_option(word: &str) -> bool {
    let digits =
        word.strip_prefix('-').map(|rest| rest.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(rest));
    digits.is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A TOML string that gives `text` when it is rendered as a template.
fn literal(text: &str) -> String {
    let template = if Template::has_markup(text) { text.replace('{', "{{ '{' }}") } else { text.into() };
    toml::Value::from(template).to_string()
}
