//! Whichever layers set a key, the strongest has its way, and the other keys are left alone.

use proptest::prelude::*;

use super::{Layers, Request};
use crate::backend::Registry;
use crate::model::Bindings;

const KEYS: [&str; 6] = [
    "params.n",
    "params.m",
    "objective.finalists",
    "backend.command.env.A",
    "backend.command.run",
    "backend.command.shell",
];
/// Setting one clears the other.
const RIVALS: [usize; 2] = [4, 5];

/// What a layer gives a key. The two forms of an axis would mix if they were merged.
fn setting(key: usize, layer: usize) -> String {
    match (key, layer % 2) {
        (0, 0) => format!("{{ from = 0, to = {layer} }}"),
        (0, _) => format!("{{ values = [{layer}] }}"),
        _ => layer.to_string(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// The layers are a base file, the file, a profile that applies itself, two that are asked for, and `--set`.
    #[test]
    fn the_strongest_layer_that_sets_a_key_wins(mut sets: [[bool; KEYS.len()]; 6]) {
        sets.iter_mut().for_each(|layer| layer[RIVALS[1]] &= !layer[RIVALS[0]]);
        let lines = |layer: usize| -> Vec<String> {
            let keys = (0..KEYS.len()).filter(|key| sets[layer][*key]);
            keys.map(|key| format!("{}={}\n", KEYS[key], setting(key, layer))).collect()
        };
        let [base, own, automatic, first, second] = [0, 1, 2, 3, 4].map(|layer| lines(layer).concat());
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("e.toml");
        std::fs::write(folder.path().join("base.toml"), base + "backend.command.pin = false").unwrap();
        std::fs::write(&file, format!(
            "extends = 'base.toml'\n{own}[profile.second]\n{second}[profile.first]\n{first}\
             [profile.automatic]\nwhen = 'true'\n{automatic}[profile.unused]\nwhen = 'false'\nparams.m = 99"
        )).unwrap();
        let request = Request { file, profiles: vec!["first".into(), "second".into()], sets: lines(5) };
        let layers = Layers::read(&request, &Registry::default().format()).unwrap();
        let root = layers.resolve(Bindings::new()).unwrap().root;

        let strongest = |key: usize| sets.iter().rposition(|layer| layer[key]);
        for (key, path) in KEYS.iter().enumerate() {
            let is_cleared = RIVALS.contains(&key) && RIVALS.iter().any(|rival| strongest(*rival) > strongest(key));
            let expected = strongest(key).filter(|_| !is_cleared).map(|layer| {
                crate::config::document::parse_assignment("test", "key", &setting(key, layer)).unwrap().nearest("key").to_value()
            });
            let found = path.split('.').try_fold(&root, |node, name| node.get(name)).map(|node| node.to_value());
            prop_assert_eq!(found, expected, "{}", path);
        }
    }
}
