//! Reads T4, the autotuning community's JSON format for results.

use serde_json::Value as Json;

use super::{RecordedReading, Recording, kernel_tuner};
use crate::config::result_sheet::is_time_name;
use crate::math::stats;
use crate::model::{Failure, Metrics, Quantity, Status, Value};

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

/// A measurement's value, which the schema allows to be a number, a string or a list. A list gives its median.
fn quantity(value: &Json) -> Option<Quantity> {
    let value = match value {
        Json::String(text) => return Quantity::parse(text).ok(),
        Json::Array(values) => stats::median(&stats::sorted(values.iter().filter_map(Json::as_f64))),
        other => other.as_f64(),
    };
    Some(Quantity { value: value?, unit: None })
}

pub fn read(json: &Json) -> Result<Recording, String> {
    let stated_unit = json["metadata"]["timeunit"].as_str().filter(|unit| !unit.is_empty());
    let time_unit = stated_unit.unwrap_or("ms");
    let mut recording = Recording::default();
    for (index, result) in json["results"].as_array().into_iter().flatten().enumerate() {
        let param = |(name, value): (&String, _)| Some((name.clone(), Value::from_json(value).ok()?));
        let params = result["configuration"].as_object().and_then(|values| values.iter().map(param).collect());
        let params = params.ok_or_else(|| format!("result {} has no `configuration`", index + 1))?;
        let word = result["invalidity"].as_str().unwrap_or("correct");
        let word = if word == "correct" && result["correctness"].as_f64() == Some(0.0) { "correctness" } else { word };
        let status = INVALIDITIES
            .iter()
            .find(|(known, _)| *known == word)
            .ok_or_else(|| format!("result {} has the unknown invalidity `{word}`", index + 1))?
            .1;
        let measurements = || result["measurements"].as_array().into_iter().flatten();
        let mut metrics = Metrics::default();
        for each in measurements() {
            let Some((name, quantity)) = each["name"].as_str().zip(quantity(&each["value"])) else { continue };
            let own_unit = quantity.unit.as_deref().or(each["unit"].as_str()).filter(|unit| !unit.is_empty());
            let default = if name == "time" { Some(time_unit) } else { stated_unit.filter(|_| is_time_name(name)) };
            recording.add_metric(&mut metrics, name, quantity.value, own_unit.or(default).unwrap_or_default())?;
        }
        if let Some(runtime) = quantity(&result["times"]["runtimes"]).filter(|_| metrics.get("time").is_none()) {
            recording.add_metric(&mut metrics, "time", runtime.value, runtime.unit.as_deref().unwrap_or(time_unit))?;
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
