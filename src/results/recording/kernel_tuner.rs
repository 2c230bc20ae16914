//! Reads Kernel Tuner's cache files.

use indexmap::IndexSet;
use serde_json::Value as Json;

use super::{RecordedReading, Recording};
use crate::model::{Failure, Metrics, Status, Value};

/// The fields that time Kernel Tuner's own work. They are not metrics of the kernel.
const OVERHEADS: [&str; 5] = ["compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time"];

/// Parses the cache of an interrupted run, which lacks its closing braces and may end within its last line.
pub fn parse_unfinished(text: &str) -> Option<Json> {
    let text = text.trim_end();
    let closed =
        |text: &str| serde_json::from_str::<Json>(&format!("{}}}}}", text.trim_end().trim_end_matches(','))).ok();
    closed(text).or_else(|| closed(text.rsplit_once('\n')?.0)).filter(|json| json["cache"].is_object())
}

/// The failure that Kernel Tuner writes as this word in place of a time.
pub fn failure(name: &str) -> Option<Failure> {
    let status = match name {
        "CompilationFailedConfig" => Status::BuildFailed,
        "RuntimeFailedConfig" | "ErrorConfig" => Status::Failed,
        "InvalidConfig" => Status::Unsupported,
        _ => return None,
    };
    Some(Failure::new(status, format!("recorded as {name}")))
}

pub fn read(json: &Json) -> Result<Recording, String> {
    let names: IndexSet<String> = serde_json::from_value(json["tune_params_keys"].clone())
        .map_err(|_| "it has no list under `tune_params_keys`")?;
    let objective = json["objective"].as_str().unwrap_or("time");
    let mut recording = Recording::default();
    for (key, entry) in json["cache"].as_object().into_iter().flatten() {
        let param = |name: &String| {
            Value::from_json(&entry[name])
                .map(|value| (name.clone(), value))
                .map_err(|_| format!("the entry `{key}` has no `{name}`"))
        };
        let params = names.iter().map(param).collect::<Result<_, _>>()?;
        let fields = || entry.as_object().into_iter().flatten().filter(|(name, _)| !names.contains(*name));
        let outcome = match fields().find_map(|(_, value)| failure(value.as_str()?)) {
            Some(failure) => Err(failure),
            None if !entry[objective].is_number() => Err(Failure::failed(format!("no `{objective}` was recorded"))),
            None => {
                let mut metrics = Metrics::default();
                for (name, value) in fields()
                    .filter(|(name, _)| !OVERHEADS.contains(&name.as_str()))
                    .filter_map(|(name, value)| Some((name, value.as_f64()?)))
                {
                    recording.add_metric(&mut metrics, name, value, if name == "time" { "ms" } else { "" })?;
                }
                Ok(metrics)
            }
        };
        recording.entries.push(RecordedReading { params, outcome });
    }
    Ok(recording)
}
