//! A property test of grids: listing, counting and testing membership all agree with plain nested loops.

use proptest::prelude::*;

use super::Grid;
use crate::config::document::parse_assignment;
use crate::model::{Bindings, Point, Value};

/// A constraint over `a`, `b`, `c` and `d`, as an expression and as the equivalent Rust.
type Rule = (&'static str, fn([i64; 4]) -> bool);
const RULES: [Rule; 6] = [
    ("a != 1", |[a, ..]| a != 1),
    ("a <= b", |[a, b, ..]| a <= b),
    ("(b + c) is even", |[_, b, c, _]| (b + c) % 2 == 0),
    ("0 <= d < 7", |[.., d]| (0..7).contains(&d)),
    ("c == 0 or b % c == 0", |[_, b, c, _]| c == 0 || b % c == 0),
    ("max(a, c) > 1", |[a, _, c, _]| a.max(c) > 1),
];

proptest! {
    #[test]
    fn listing_counting_and_membership_agree_with_nested_loops(
        a in prop::collection::vec(0..5_i64, 1..5),
        (from, length, step) in (-3..3_i64, 0..7_i64, 1..3_usize),
        c_follows_a: bool,
        rules in prop::sample::subsequence(&RULES, 0..4).prop_shuffle(),
    ) {
        let (to, c) = (from + length, if c_follows_a { "range(a)" } else { "range(3)" });
        let constraints: Vec<_> = rules.iter().zip(0..).map(|((text, _), n)| format!("r{n} = '{text}'")).collect();
        let file = parse_assignment("test", "file", &format!(
            "{{ params = {{ a = {a:?}, b = {{ from = {from}, to = {to}, step = {step} }}, c.values = '{c}' }}, \
             derived.d = 'a * b + c', constraints = {{ {} }} }}",
            constraints.join(", ")
        )).unwrap();
        let grid = Grid::read(file.nearest("file"), &Bindings::new(), None).unwrap();

        let (mut all, mut kept) = (0, Vec::<Point>::new());
        for a in a.into_iter().collect::<indexmap::IndexSet<_>>() {
            for b in (from..=to).step_by(step) {
                for c in 0..if c_follows_a { a } else { 3 } {
                    let values = [a, b, c, a * b + c];
                    let (point, holds) = (values.map(Value::Int), rules.iter().all(|(_, holds)| holds(values)));
                    prop_assert_eq!(grid.contains(&point), holds);
                    all += 1;
                    kept.extend(holds.then(|| point.into()));
                }
            }
        }
        let counts = grid.counts().unwrap();
        prop_assert_eq!(counts.points, kept.len() as u128);
        prop_assert_eq!(counts.points + counts.rejected.values().sum::<u128>(), all);
        prop_assert_eq!(grid.first().unwrap(), kept.first().cloned());
        prop_assert_eq!(grid.list().ok(), Some(kept).filter(|kept| !kept.is_empty()));
    }
}
