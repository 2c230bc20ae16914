//! The JSON list of problems that rocFFT's offline tuner takes, as rows.

use serde_json::Value as Json;

use crate::model::{Bindings, Error, Result, Value};

/// The last two ask for what `runner plan` shows anyway.
const SETTINGS: [&str; 6] = [
    "problems",
    "overwrite_min_wgs",
    "overwrite_max_wgs",
    "force_full_token",
    "dump_candidates",
    "print_reject_reason",
];
const RENAMED: [(&str, &str); 2] = [("nbatch", "batch"), ("full_token", "exact")];
const KEPT: [&str; 13] = [
    "length",
    "direction",
    "real",
    "inplace",
    "precision",
    "min_wgs",
    "max_wgs",
    "batch",
    "exact",
    "istride",
    "idist",
    "ostride",
    "odist",
];

pub fn rows(file: &Json) -> Result<Vec<Bindings>> {
    let mut names = file.as_object().into_iter().flat_map(|settings| settings.keys());
    if let Some(name) = names.find(|name| !SETTINGS.contains(&name.as_str())) {
        return Err(Error::unknown("key", name, SETTINGS));
    }
    let problems = file["problems"].as_array().ok_or_else(|| Error::input("`problems` must be a list"))?;
    let read = |(problem, number)| row(problem, file).map_err(|error| error.within(format!("problem {number}")));
    problems.iter().zip(1..).map(read).collect()
}

fn row(problem: &Json, file: &Json) -> Result<Bindings> {
    let fields = problem.as_object().ok_or_else(|| Error::input("it must be an object, such as {\"length\": [64]}"))?;
    if problem["length"].is_null() {
        return Err(Error::input("it has no `length`"));
    }
    let usual: [(&str, Value); 7] = [
        ("length", 0.into()),
        ("batch", 1.into()),
        ("direction", "forward".into()),
        ("real", false.into()),
        ("inplace", false.into()),
        ("precision", "single".into()),
        ("exact", false.into()),
    ];
    let mut row: Bindings = usual.into_iter().map(|(name, value)| (name.into(), value)).collect();
    let forced = [("min_wgs", "overwrite_min_wgs"), ("max_wgs", "overwrite_max_wgs"), ("exact", "force_full_token")];
    let forced = forced.into_iter().map(|(name, setting)| (name, &file[setting])).filter(|(_, json)| **json != false);
    for (name, json) in fields.iter().map(|(name, json)| (name.as_str(), json)).chain(forced) {
        let name = RENAMED.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, ours)| ours);
        if !KEPT.contains(&name) {
            return Err(Error::unknown("field", name, RENAMED.map(|(theirs, _)| theirs).iter().chain(&KEPT)));
        }
        let value = match (name, json) {
            (_, Json::Null) => continue,
            // The store must see one problem, however its length is written.
            ("length", Json::Array(lengths)) if lengths.len() == 1 => serde_json::from_value(lengths[0].clone()),
            ("direction", _) if json.as_f64() == Some(-1.0) => Ok("forward".into()),
            ("direction", _) if json.as_f64() == Some(1.0) => Ok("backward".into()),
            _ => serde_json::from_value(json.clone()),
        };
        row.insert(name.into(), value.map_err(|_| Error::input(format!("`{name}` can't be {json}")))?);
    }
    Ok(row)
}
