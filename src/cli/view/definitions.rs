//! Writes tuned settings as shell variables or as a C header.

use std::fmt::Write;

use crate::config::experiment::Experiment;
use crate::host::quote;
use crate::model::Value;
use crate::workflow::store::StoredSetting;

/// The names and values to define. If there are several problems, each name starts with its problem's values.
fn definitions<'a>(
    experiment: &'a Experiment,
    settings: &'a [StoredSetting],
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<(String, &'a Value)> {
    let mut definitions = Vec::new();
    for setting in settings {
        let problem = experiment.problem_of(&setting.point);
        let prefix: String =
            problem.iter().filter(|_| settings.len() > 1).map(|(name, value)| format!("{name}_{value}_")).collect();
        let prefix = prefix.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let own = experiment.grid.names().iter().zip(&setting.point).filter(|(name, _)| is_wanted(name));
        definitions.extend(own.map(|(name, value)| (format!("{prefix}{name}"), value)));
    }
    definitions
}

pub fn shell_variables(experiment: &Experiment, settings: &[StoredSetting]) -> String {
    definitions(experiment, settings, |_| true).into_iter().fold(String::new(), |mut text, (name, value)| {
        let _ = writeln!(text, "{name}={}", quote(&value.to_string()));
        text
    })
}

/// Defines only tuned and derived values, because a macro named after a constant such as `n` would break programs.
pub fn c_header(experiment: &Experiment, settings: &[StoredSetting]) -> String {
    let is_wanted =
        |name: &str| experiment.is_tuned(name) || experiment.layout.derived.iter().any(|derived| derived == name);
    definitions(experiment, settings, is_wanted).into_iter().fold(
        "/* Tuned settings, written by `runner best`. */\n".into(),
        |mut text, (name, value)| {
            let _ = writeln!(text, "#define {name} {}", c_literal(value));
            text
        },
    )
}

fn c_literal(value: &Value) -> String {
    match value {
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::Int(_) | Value::Float(_) => value.to_string(),
        Value::List(items) => format!("{{{}}}", items.iter().map(c_literal).collect::<Vec<_>>().join(", ")),
        _ => {
            let escape = |byte: u8| {
                if (byte.is_ascii_graphic() && !b"\"\\?".contains(&byte)) || byte == b' ' {
                    char::from(byte).to_string()
                } else {
                    format!("\\{byte:03o}")
                }
            };
            format!("\"{}\"", value.to_string().bytes().map(escape).collect::<String>())
        }
    }
}
