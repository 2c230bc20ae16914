//! Checks the names that an expression uses, before any values exist.

use indexmap::IndexMap;

use super::{ENVIRONMENT, MetricUnits, root_name};
use crate::model::{Bindings, Error, Result, Value};

/// The names that are in scope at some place in an experiment. A name whose attributes are known maps to their list.
#[derive(Debug, Clone, Default)]
pub struct KnownNames {
    names: IndexMap<String, Option<Vec<String>>>,
    /// The units of those that are metrics.
    pub units: MetricUnits,
}

impl KnownNames {
    pub fn of_facts(facts: &Bindings) -> Self {
        let attributes = |value: &Value| match value {
            Value::Table(entries) => Some(entries.keys().cloned().collect()),
            _ => None,
        };
        Self { names: facts.iter().map(|(name, value)| (name.clone(), attributes(value))).collect(), ..Self::default() }
    }

    /// Returns a copy with more names, whose attributes aren't checked.
    #[must_use]
    pub fn with<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Self {
        let mut extended = self.clone();
        extended.names.extend(names.into_iter().map(|name| (name.as_ref().to_owned(), None)));
        extended
    }

    /// Adds a name that has exactly these attributes, unless the name is known already.
    #[must_use]
    pub fn with_table(mut self, name: &str, attributes: Vec<String>) -> Self {
        self.names.entry(name.into()).or_insert(Some(attributes));
        self
    }

    #[must_use]
    pub fn with_units(self, units: MetricUnits) -> Self {
        Self { units, ..self }
    }

    /// Fails at the first unknown name or attribute, and suggests a similar one.
    pub fn check(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.check_one(path))
    }

    fn check_one(&self, path: &str) -> Result<()> {
        let name = root_name(path);
        let functions = || ENVIRONMENT.globals().map(|(name, _)| name);
        match (self.names.get(name), path.split('.').nth(1)) {
            (Some(Some(attributes)), Some(attribute)) if !attributes.iter().any(|known| known == attribute) => {
                Err(Error::unknown_name("name", path, attributes.iter().map(|known| format!("{name}.{known}"))))
            }
            (Some(_), _) => Ok(()),
            (None, _) if functions().any(|function| function == name) => Ok(()),
            (None, _) => {
                Err(Error::unknown_name("name", name, self.names.keys().map(String::as_str).chain(functions())))
            }
        }
    }
}
