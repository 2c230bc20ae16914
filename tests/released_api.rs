//! Code that was written against the first release's library must keep compiling and working.

use std::sync::Arc;

use runner::{
    Backend, Bindings, Case, Fault, Key, Menu, Metric, Offer, Prospect, Reading, Recipe, Registry, Result, Tuned, Turn,
    Value,
};

#[derive(Debug)]
struct Released;

impl Menu for Released {
    fn names(&self) -> &[&str] {
        &["width"]
    }

    fn values(&self, _: &str, _: &Bindings) -> Result<Vec<Value>> {
        Ok(vec![Value::Int(1), Value::Int(2)])
    }

    fn prospect(&self, point: &Bindings) -> Prospect {
        Prospect::Favourite(Key::of(point))
    }
}

impl Backend for Released {
    fn offer(&self, _: &[String]) -> Offer {
        Offer::new(vec![Metric::time()])
    }

    fn recipe(&mut self, _: &Case) -> Result<Recipe> {
        Ok(Recipe::new(Key::of(&"released")))
    }

    fn sample(&mut self, _: &Case, turn: &Turn) -> Result<Reading, Fault> {
        if turn.cutoff.is_some() { Err(Fault::Cut) } else { Ok(Reading::new([("time", 1.0)])) }
    }

    fn menu(&self) -> Option<Arc<dyn Menu>> {
        Some(Arc::new(Self))
    }
}

#[test]
fn a_backend_with_the_first_names_can_be_registered_and_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("e.toml");
    std::fs::write(&file, "params.width.offered = true\nbackend.released = {}\nobjective.minimize = 'time'").unwrap();
    let registry = Registry::default().with::<serde_json::Value, _>("released", || Released);
    let tuned = Tuned::new(file).store(folder.path());
    assert!(tuned.find_among(&registry).unwrap().is_none());
    assert!(tuned.find().unwrap_err().to_string().contains("released"));
}
