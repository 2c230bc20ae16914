//! Reads the JSON input of rocFFT's offline tuner, and gives one row of parameters for each problem in it.

use serde_json::Value as Json;

use crate::model::{Bindings, Error, Result, Value};

/// The keys at the top of the file. The last two are ignored, because `runner plan` always shows what they ask for.
const FILE_KEYS: [&str; 6] = [
    "problems",
    "overwrite_min_wgs",
    "overwrite_max_wgs",
    "force_full_token",
    "dump_candidates",
    "print_reject_reason",
];
/// The fields of a problem that have another name in runner: rocFFT's name, then runner's.
const RENAMED_FIELDS: [(&str, &str); 2] = [("nbatch", "batch"), ("full_token", "exact")];
/// The fields that a problem may have, by runner's names.
const FIELDS: [&str; 13] = [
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
    if let Some(name) = names.find(|name| !FILE_KEYS.contains(&name.as_str())) {
        return Err(Error::unknown_name("key", name, FILE_KEYS));
    }
    let problems = file["problems"].as_array().ok_or_else(|| Error::input("`problems` must be a list"))?;
    let read = |(problem, number)| row(problem, file).map_err(|error| error.with_context(format!("problem {number}")));
    problems.iter().zip(1..).map(read).collect()
}

fn row(problem: &Json, file: &Json) -> Result<Bindings> {
    let fields = problem.as_object().ok_or_else(|| Error::input("it must be an object, such as {\"length\": [64]}"))?;
    if problem["length"].is_null() {
        return Err(Error::input("it has no `length`"));
    }
    let defaults: [(&str, Value); 7] = [
        ("length", 0.into()),
        ("batch", 1.into()),
        ("direction", "forward".into()),
        ("real", false.into()),
        ("inplace", false.into()),
        ("precision", "single".into()),
        ("exact", false.into()),
    ];
    let mut row: Bindings = defaults.into_iter().map(|(name, value)| (name.into(), value)).collect();
    // These top-level keys override the field in every problem.
    let overrides = [("min_wgs", "overwrite_min_wgs"), ("max_wgs", "overwrite_max_wgs"), ("exact", "force_full_token")];
    let overrides =
        overrides.into_iter().map(|(name, setting)| (name, &file[setting])).filter(|(_, json)| **json != false);
    for (name, json) in fields.iter().map(|(name, json)| (name.as_str(), json)).chain(overrides) {
        let name = RENAMED_FIELDS.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, ours)| ours);
        if !FIELDS.contains(&name) {
            return Err(Error::unknown_name(
                "field",
                name,
                RENAMED_FIELDS.map(|(theirs, _)| theirs).iter().chain(&FIELDS),
            ));
        }
        let value = match (name, json) {
            (_, Json::Null) => continue,
            // `[64]` becomes `64`, so that the store sees the same problem however its length is written.
            ("length", Json::Array(lengths)) if lengths.len() == 1 => serde_json::from_value(lengths[0].clone()),
            ("direction", _) if json.as_f64() == Some(-1.0) => Ok("forward".into()),
            ("direction", _) if json.as_f64() == Some(1.0) => Ok("backward".into()),
            _ => serde_json::from_value(json.clone()),
        };
        row.insert(name.into(), value.map_err(|_| Error::input(format!("`{name}` can't be {json}")))?);
    }
    Ok(row)
}
