//! A property test of layering: the strongest layer that sets a key wins, and other keys are unaffected.

use proptest::prelude::*;

use super::{BackendInfo, ExperimentRequest, FileFormat, Layers};
use crate::config::document::{Node, parse_assignment};
use crate::model::Bindings;

const KEYS: [&str; 6] =
    ["params.n", "params.m", "objective.finalists", "backend.test.env.A", "backend.test.this", "backend.test.that"];
/// The positions in [`KEYS`] of the two keys that the test's backend declares to be exclusive.
const EXCLUSIVE: [usize; 2] = [4, 5];

/// The value that a layer gives a key. The first axis alternates between two forms, which would mix if it were merged.
fn setting(key: usize, layer: usize) -> String {
    match (key, layer % 2) {
        (0, 0) => format!("{{ from = 0, to = {layer} }}"),
        (0, _) => format!("{{ values = [{layer}] }}"),
        _ => layer.to_string(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// The layers are a base file, the file, a profile whose `when` holds, two that are requested, and `--set`.
    #[test]
    fn the_strongest_layer_that_sets_a_key_wins(mut sets: [[bool; KEYS.len()]; 6]) {
        sets.iter_mut().for_each(|layer| layer[EXCLUSIVE[1]] &= !layer[EXCLUSIVE[0]]);
        let lines = |layer: usize| -> Vec<String> {
            let keys = (0..KEYS.len()).filter(|key| sets[layer][*key]);
            keys.map(|key| format!("{}={}\n", KEYS[key], setting(key, layer))).collect()
        };
        let [base, own, automatic, first, second] = [0, 1, 2, 3, 4].map(|layer| lines(layer).concat());
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("e.toml");
        std::fs::write(folder.path().join("base.toml"), base + "backend.test.other = false").unwrap();
        std::fs::write(&file, format!(
            "extends = 'base.toml'\n{own}[profile.second]\n{second}[profile.first]\n{first}\
             [profile.automatic]\nwhen = 'true'\n{automatic}[profile.unused]\nwhen = 'false'\nparams.m = 99"
        )).unwrap();
        let request = ExperimentRequest { file, profiles: vec!["first".into(), "second".into()], sets: lines(5) };
        let info = BackendInfo { exclusive_keys: &["this", "that"], ..BackendInfo::DEFAULT };
        let format = FileFormat { schema: serde_json::json!({}), backends: [("test".into(), info)].into() };
        let root = Layers::read(&request, &format).unwrap().resolve(Bindings::new()).unwrap().root;

        let strongest = |key: usize| sets.iter().rposition(|layer| layer[key]);
        for (key, path) in KEYS.iter().enumerate() {
            let is_cleared = EXCLUSIVE.contains(&key) && EXCLUSIVE.iter().any(|it| strongest(*it) > strongest(key));
            let value = |layer| parse_assignment("test", "k", &setting(key, layer)).unwrap().nearest("k").to_value();
            let expected = strongest(key).filter(|_| !is_cleared).map(value);
            prop_assert_eq!(root.find(path).map(Node::to_value), expected, "{}", path);
        }
    }
}
