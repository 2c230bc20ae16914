//! What templates know about services, which are the servers that a backend keeps running beside a point.
//!
//! Any template of the backend's table can read `services.NAME.port` and `services.NAME.dir`. A service's own table has
//! those of its own as `port` and `service_dir`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use super::backend_info::BackendInfo;
use crate::config::document::Node;
use crate::config::expr::{KnownNames, Names, Scope, root_name};
use crate::model::{Bindings, Error, Result, Value};

/// The key in a backend's table, and the name in templates.
pub const SERVICES: &str = "services";
/// The names that a service's templates can use. A service outlives samples, so `sample` and the like aren't there.
pub const SERVICE_VARIABLES: [&str; 4] = [SERVICES, "port", "service_dir", "build_dir"];
const ATTRIBUTES: [&str; 2] = ["port", "dir"];

/// Where a service can be reached, and where it keeps its files. Both may be placeholders.
#[derive(Debug, Clone)]
pub struct ServiceAddress {
    pub name: String,
    pub port: Value,
    pub folder: PathBuf,
}

impl ServiceAddress {
    fn attributes(&self) -> [Value; 2] {
        [self.port.clone(), Value::from(&*self.folder.to_string_lossy())]
    }
}

/// Adds `services` to a scope, and for the templates of one of them also the names of its `own` address.
pub(super) fn with_addresses(scope: &Scope, all: &[ServiceAddress], own: Option<&ServiceAddress>) -> Scope {
    static NAMES: LazyLock<Names> = LazyLock::new(|| SERVICE_VARIABLES[..3].iter().map(|it| (*it).into()).collect());
    let table = |entries: Bindings| Value::Table(Arc::new(entries));
    let attributes =
        |it: &ServiceAddress| table(ATTRIBUTES.map(String::from).into_iter().zip(it.attributes()).collect());
    let services = table(all.iter().map(|address| (address.name.clone(), attributes(address))).collect());
    let values: Vec<Value> = [services].into_iter().chain(own.into_iter().flat_map(|it| it.attributes())).collect();
    scope.with(&NAMES, &values)
}

/// Checks the names in one layer's table for a backend. `known` are those that a point defines.
pub(super) fn check_names(table: &Node, known: &KnownNames, info: BackendInfo) -> Result<()> {
    let check = |node: &Node, known: &KnownNames| {
        let mut templates = node.templates().into_iter();
        templates.try_for_each(|(template, node)| known.check(template.paths()).map_err(|it| it.at(&node.origin)))
    };
    let mut rest = table.clone();
    let services = if info.has_services { table.section_entries(SERVICES)? } else { Vec::new() };
    for (name, entry) in &services {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_plain) {
            let error = entry.key_error(format!("`{name}` can't be a service's name"));
            return Err(error.help("templates and metrics use it, so write a letter, and then letters, digits and `_`"));
        }
        check(entry.node.expect_table("a service")?, &known.with(SERVICE_VARIABLES))?;
        rest.remove(SERVICES);
    }
    let known = known.with(info.variables).with(info.has_services.then_some(SERVICES));
    let reads_port = |node: &Node| node.templates().iter().any(|(it, _)| it.paths().iter().any(|path| path == "port"));
    check(&rest, &known).map_err(|error| match services.first() {
        Some((name, _)) if reads_port(&rest) && known.check(&["port".into()]).is_err() => {
            error.help(format!("outside its own table, a service's port is `services.{name}.port`"))
        }
        _ => error,
    })
}

/// The error for the first template that reads a service which isn't among `addresses`, or an unknown attribute of one.
/// Which services a point has depends on overrides, so this can't be checked with the other names.
pub(super) fn misspelt_path(table: &Node, addresses: &[ServiceAddress]) -> Option<Error> {
    let names = || addresses.iter().map(|address| &address.name);
    let check = |path: &String| match path.split('.').collect::<Vec<_>>()[..] {
        _ if root_name(path) != SERVICES => None,
        [_, name, ..] if names().all(|known| known != name) => Some(Error::unknown_name("service", name, names())),
        [_, _, key, ..] if !ATTRIBUTES.contains(&key) => Some(Error::unknown_name("attribute", key, ATTRIBUTES)),
        _ => None,
    };
    table
        .templates()
        .iter()
        .find_map(|(template, node)| Some(template.paths().iter().find_map(check)?.at(&node.origin)))
}
