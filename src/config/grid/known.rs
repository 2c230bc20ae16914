//! Reads values that come from outside the experiment, such as a flag's, in the types that the grid gives them.

use indexmap::IndexMap;

use super::Grid;
use super::axis::AxisValues;
use crate::config::cells::KnownValues;
use crate::config::document::{check_closed, parse_assignment};
use crate::model::{Bindings, Error, Result, Value};

impl Grid {
    /// The values of each parameter and derived value. Where they are computed, the first point's stands for all.
    pub fn known_values(&self) -> IndexMap<String, KnownValues> {
        let mut known: Vec<Option<KnownValues>> = self.names.iter().map(|_| None).collect();
        for axis in &self.axes {
            let AxisValues::Fixed(values) = &axis.values else { continue };
            for (offset, slot) in axis.slots.iter().enumerate() {
                known[*slot] = Some(KnownValues::new(values.iter().skip(offset).step_by(axis.slots.len())));
            }
        }
        let first = known.iter().any(Option::is_none).then(|| self.unconstrained().first().ok()?).flatten();
        let complete = |(slot, known): (usize, Option<KnownValues>)| {
            (
                self.names[slot].clone(),
                known.unwrap_or_else(|| KnownValues::new(first.iter().map(|point| &point[slot]))),
            )
        };
        known.into_iter().enumerate().map(complete).collect()
    }

    /// The values of a parameter that is an axis by itself, unless they depend on other parameters.
    pub fn axis_values(&self, name: &str) -> Option<&[Value]> {
        let axis = self.axes.iter().find(|axis| axis.name == name && axis.slots.len() == 1)?;
        if let AxisValues::Fixed(values) = &axis.values { Some(values) } else { None }
    }

    /// Converts values that a program gives to those of the grid that they stand for, such as 3 to "3".
    pub fn interpret(&self, values: &Bindings) -> Bindings {
        let known = self.known_values();
        let interpret = |(name, value): (&String, &Value)| {
            let known = known.get(name).map(|known| known.interpret(&value.to_string(), value.clone()));
            (name.clone(), known.unwrap_or_else(|| value.clone()))
        };
        values.iter().map(interpret).collect()
    }

    /// Reads a flag's `KEY=VALUE`. If the parameter's values are texts such as "3.1", then `3.10` is a text too.
    pub fn read_assignment(&self, flag: &str, text: &str) -> Result<(String, Value)> {
        let (name, spelling) = text.split_once('=').ok_or_else(|| {
            Error::input(format!("`{flag} {text}` has no `=`")).help(format!("write it like `{flag} n=1024`"))
        })?;
        let value = parse_assignment(flag, "value", spelling)?.nearest("value").to_value();
        let known = self.known_values().swap_remove(name.trim()).unwrap_or_default();
        if !known.has_text(spelling) {
            check_closed(flag, name, spelling)?;
        }
        let spelling = value.as_str().unwrap_or(spelling.trim()).to_owned();
        Ok((name.trim().into(), known.interpret(&spelling, value)))
    }
}
