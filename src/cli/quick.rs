//! The experiment that `runner time` makes from commands, what it says of the result, and the hints that lead to it.

use std::path::Path;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Value as Json, json};

use super::view;
use crate::config::document::{MergeRules, TreeSnapshot, parse_assignment};
use crate::config::expr::Template;
use crate::host::quote;
use crate::math::stats::{SignificanceTest, Verdict, VerdictRule};
use crate::model::{Error, Phase, Result, describe_bindings};
use crate::results::run::{ProblemResult, Run};

/// The parameter that holds each command as it was typed.
const COMMAND: &str = "command";

pub struct QuickExperiment {
    /// The key `run` or `shell` of each command, with its value.
    commands: IndexMap<String, (&'static str, Json)>,
    params: IndexMap<String, Vec<Json>>,
}

impl QuickExperiment {
    /// `params` are the values of `--param`.
    pub fn new(commands: &[String], params: &[String]) -> Result<Self> {
        let mut axes = IndexMap::new();
        for text in params {
            let (name, values) = parse_param(text)?;
            if axes.insert(name.clone(), values).is_some() {
                return Err(Error::input(format!("`--param {name}` is given twice")).help("list all its values in one"));
            }
        }
        if commands.iter().any(|command| command.trim().is_empty()) {
            return Err(Error::input("a command is empty").help("write each like 'gzip -k big.txt'"));
        }
        let names: Vec<&str> = axes.keys().map(String::as_str).collect();
        let scripts: Vec<String> = commands.iter().map(|command| to_template(command, &names)).collect();
        let templates = scripts.iter().map(|script| Template::parse_shell(script)).collect::<Result<Vec<_>>>()?;
        let is_used = |name: &str| templates.iter().flat_map(Template::paths).any(|path| path == name);
        if let Some(name) = names.iter().find(|name| !is_used(name)) {
            return Err(Error::input(format!("no command uses the parameter `{name}`"))
                .help(format!("write `{{{name}}}` where its value belongs")));
        }
        // Starting a shell takes about a millisecond, so either all commands have one or none has.
        let direct: Option<Vec<_>> = scripts.iter().map(|script| plain_words(script)).collect();
        let settings: Vec<_> = match direct {
            Some(words) => words.into_iter().map(|words| ("run", json!(words))).collect(),
            None => scripts.into_iter().map(|script| ("shell", json!(script))).collect(),
        };
        let mut labelled = IndexMap::new();
        for (index, (command, setting)) in commands.iter().zip(settings).enumerate() {
            // The same command twice shows how much is noise.
            let is_repeated = labelled.contains_key(command);
            labelled.insert(if is_repeated { format!("{command} #{}", index + 1) } else { command.clone() }, setting);
        }
        Ok(Self { commands: labelled, params: axes })
    }

    /// The experiment for a file from whose folder the commands' working folder is `cwd`.
    pub fn snapshot(&self, cwd: &Path) -> TreeSnapshot {
        let labels: Vec<&String> = self.commands.keys().collect();
        let mut tree = json!({ "params": self.params, "backend": { "command": {} } });
        tree["params"][COMMAND] = json!(labels);
        if !cwd.as_os_str().is_empty() {
            tree["backend"]["command"]["cwd"] = json!(cwd.to_string_lossy());
        }
        if let (1, Some((key, value))) = (labels.len(), self.commands.values().next()) {
            tree["backend"]["command"][key] = value.clone();
        } else {
            tree["objective"] = json!({ "baseline": { COMMAND: labels[0] } });
            if !self.params.is_empty() {
                tree["objective"]["per"] = json!(Vec::from_iter(self.params.keys()));
            }
            let to_override = |(label, (key, value)): (&String, &(&str, Json))| json!({ "when": format!("{COMMAND} == {}", json!(label)), "backend": { "command": { *key: value } } });
            tree["override"] = self.commands.iter().map(to_override).collect();
        }
        TreeSnapshot { tree, ..TreeSnapshot::default() }
    }
}

/// Makes the values of `--set` part of an experiment that is to be saved.
pub fn apply_sets(snapshot: &mut TreeSnapshot, sets: &[String]) -> Result<()> {
    let mut layers = vec![snapshot.restore("the experiment", Path::new(""))?];
    for (key, value) in sets.iter().filter_map(|set| set.split_once('=')).filter(|(key, _)| !key.starts_with("host.")) {
        layers.push(parse_assignment("--set", key, value)?);
    }
    let rules = MergeRules { shallow_tables: &["params"], appended_lists: &["override"], ..MergeRules::default() };
    snapshot.tree = TreeSnapshot::of(&rules.merge(&layers)?).tree;
    Ok(())
}

/// Reads `n=1,2,4`. The values are numbers only if all of them would be written back as they were given.
fn parse_param(text: &str) -> Result<(String, Vec<Json>)> {
    let reject =
        |cause: &str| Error::input(format!("`--param {text}` {cause}")).help("write it like `--param n=1,2,4`");
    let (name, list) = text.split_once('=').ok_or_else(|| reject("has no `=`"))?;
    if name == COMMAND {
        return Err(reject("takes the name of the column with the commands"));
    }
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(reject("needs a name of letters, digits and `_`"));
    }
    if list.is_empty() {
        return Err(reject("has no values"));
    }
    let number = |word: &str| match word.parse::<i64>() {
        Ok(whole) => (whole.to_string() == word).then(|| json!(whole)),
        Err(_) => {
            word.parse::<f64>().ok().filter(|real| real.is_finite() && format!("{real:?}") == word).map(Json::from)
        }
    };
    let words = || list.split(',').map(str::trim);
    Ok((name.into(), words().map(number).collect::<Option<_>>().unwrap_or_else(|| words().map(Json::from).collect())))
}

/// Turns `{n}` and `{{ n }}` into a template's markup, and protects all other braces, which are the command's own.
fn to_template(command: &str, names: &[&str]) -> String {
    let literal = |text: &str| match Template::has_markup(text) || text.contains("{#") || text.ends_with('{') {
        true => text.replace('{', "{{ '{' | raw }}"),
        false => text.into(),
    };
    // The last alternative keeps `${n}` for the shell.
    let pattern = format!(r"\{{\{{([^{{}}]*\b(?:{0})\b[^{{}}]*)\}}\}}|\{{({0})\}}|\$\{{\w+\}}", names.join("|"));
    let Some(placeholder) = Regex::new(&pattern).ok().filter(|_| !names.is_empty()) else { return literal(command) };
    let (mut template, mut position) = (String::new(), 0);
    for found in placeholder.captures_iter(command) {
        let Some(expression) = found.get(1).or(found.get(2)) else { continue };
        template += &literal(&command[position..found.get_match().start()]);
        template += &format!("{{{{ {} }}}}", expression.as_str().trim());
        position = found.get_match().end();
    }
    template + &literal(&command[position..])
}

/// The arguments of a script that only starts one program, and so needs no shell.
fn plain_words(script: &str) -> Option<Vec<String>> {
    let word = Regex::new(r"^(?:[\w@%+=:,./-]|\{\{ \w+ \}\})+ *").ok()?;
    let (mut words, mut rest) = (Vec::new(), script.trim());
    while !rest.is_empty() {
        let found = word.find(rest)?;
        words.push(found.as_str().trim_end().to_owned());
        rest = &rest[found.end()..];
    }
    // A shell's `time` is no program, even where one has that name.
    (which::which(words.first()?).is_ok() && words[0] != "time").then_some(words)
}

/// The command that has these words. A placeholder such as `{n}` survives the quotes.
pub fn shell_line(words: &[String]) -> String {
    if let [only] = words { only.clone() } else { words.iter().map(|it| quote(it)).collect::<Vec<_>>().join(" ") }
}

/// Says, for each setting of the parameters, how the other commands compare with the fastest.
pub fn findings(run: &Run) -> String {
    const MAX_PROBLEMS: usize = 24;
    let Some(slot) = run.layout().params.iter().position(|name| name == COMMAND) else { return String::new() };
    let Ok(time) = run.metric("time") else { return String::new() };
    let label = |point: usize| format!("`{}`", view::printable(&run.points()[point].point[slot].to_string()));
    let rule = VerdictRule { test: SignificanceTest::MannWhitney, threshold: 0.01, higher_is_better: false };
    let describe = |problem: &ProblemResult| {
        let median = |point: &usize| Some((run.median(*point, Phase::Explore, time)?, *point));
        let mut ranked: Vec<(f64, usize)> = problem.members.iter().filter_map(median).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let series: Vec<_> = ranked.iter().map(|(_, point)| run.series(*point, Phase::Explore, time)).collect();
        let (fastest, others) = series.split_first().filter(|(_, others)| !others.is_empty())?;
        let results = rule.compare(others.iter().map(|other| (&fastest[..], &other[..])));
        let at = if problem.values.is_empty() {
            String::new()
        } else {
            format!("At {}, ", describe_bindings(&problem.values))
        };
        let mut text = format!("\n{}{} is\n", view::printable(&at), label(ranked[0].1));
        for ((_, point), result) in ranked[1..].iter().zip(results) {
            text += &match result.ratio.filter(|_| result.verdict == Verdict::Worse) {
                Some(ratio) => format!("  {ratio:.2} times as fast as {}\n", label(*point)),
                None => format!("  not clearly faster than {}\n", label(*point)),
            };
        }
        Some(text)
    };
    let problems = run.problems().iter().filter(|_| run.layout().has_baseline);
    problems.take(MAX_PROBLEMS).filter_map(describe).collect()
}

/// Advice for a command line that has failed and seems to name commands to measure. `is_known` says whether its first
/// word is one of runner's commands.
pub fn hint(words: &[String], is_known: bool) -> Option<String> {
    let (first, rest) = words.split_first()?;
    let is_file = |word: &String| word.ends_with(".toml");
    let operands =
        |words: &[String]| words.iter().take_while(|word| !word.starts_with('-')).cloned().collect::<Vec<_>>();
    let commands = match (first.as_str(), words.iter().position(|word| word == "--")) {
        _ if !is_known && is_file(first) => {
            return Some(format!("to measure an experiment: runner run {}", quote(first)));
        }
        ("run" | "--", Some(dashes)) if !words.iter().any(is_file) => vec![shell_line(&words[dashes + 1..])],
        ("run" | "compare", _) => {
            let is_command = |word: &String| {
                !is_file(word) && (which::which(word).is_ok() || (word.contains(' ') && !Path::new(word).exists()))
            };
            let given = operands(rest);
            let is_several = first == "run" && given.len() > 1 && !given.iter().any(is_file);
            Some(given).filter(|given| is_several || given.first().is_some_and(is_command))?
        }
        _ if is_known || words.iter().any(is_file) => return None,
        ("bench" | "benchmark" | "measure", _) => operands(rest),
        _ => operands(words),
    };
    let quoted: Vec<String> = commands.iter().filter(|it| !it.is_empty()).map(|command| quote(command)).collect();
    let example = if quoted.is_empty() { "'COMMAND' 'COMMAND'".into() } else { quoted.join(" ") };
    Some(format!("to time commands without a file: runner time {example}"))
}
