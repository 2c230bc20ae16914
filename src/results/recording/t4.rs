//! Reads T4, the autotuning community's JSON format for results.

use serde_json::Value as Json;

use super::{RecordedReading, Recording, kernel_tuner};
use crate::math::stats;
use crate::model::{Failure, Metrics, Status};

const INVALIDITIES: [(&str, Status); 6] = [
    ("correct", Status::Ok),
    ("timeout", Status::Timeout),
    ("compile", Status::BuildFailed),
    ("runtime", Status::Failed),
    ("correctness", Status::Wrong),
    ("constraints", Status::Unsupported),
];

/// T4's word for a status.
#[cfg(feature = "engine")]
pub fn invalidity(status: Status) -> &'static str {
    INVALIDITIES.iter().find(|(_, known)| *known == status).map_or("runtime", |(word, _)| word)
}

pub fn read(json: &Json) -> Result<Recording, String> {
    let time_unit = json["metadata"]["timeunit"].as_str().unwrap_or("ms");
    let mut recording = Recording::default();
    for (index, result) in json["results"].as_array().into_iter().flatten().enumerate() {
        let params = serde_json::from_value(result["configuration"].clone())
            .map_err(|_| format!("result {} has no `configuration`", index + 1))?;
        let word = result["invalidity"].as_str().unwrap_or("correct");
        let status = INVALIDITIES
            .iter()
            .find(|(known, _)| *known == word)
            .ok_or_else(|| format!("result {} has the unknown invalidity `{word}`", index + 1))?
            .1;
        let measurements = || result["measurements"].as_array().into_iter().flatten();
        let mut metrics = Metrics::default();
        for (name, value, unit) in measurements().filter_map(|each| {
            Some((each["name"].as_str()?, each["value"].as_f64()?, each["unit"].as_str().unwrap_or_default()))
        }) {
            let unit = if name == "time" && unit.is_empty() { time_unit } else { unit };
            recording.add_metric(&mut metrics, name, value, unit)?;
        }
        let runtimes =
            stats::sorted(result["times"]["runtimes"].as_array().into_iter().flatten().filter_map(Json::as_f64));
        if let Some(median) = stats::median(&runtimes).filter(|_| metrics.get("time").is_none()) {
            recording.add_metric(&mut metrics, "time", median, time_unit)?;
        }
        let outcome = match measurements().find_map(|each| kernel_tuner::failure(each["value"].as_str()?)) {
            _ if status != Status::Ok => Err(Failure::new(status, format!("recorded as invalid: {word}"))),
            Some(failure) => Err(failure),
            None => Ok(metrics),
        };
        recording.entries.push(RecordedReading { params, outcome });
    }
    Ok(recording)
}
