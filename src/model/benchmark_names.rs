//! The names of a suite's benchmarks, and how one is recognised in another launch, revision or file.
//!
//! A benchmark's name says only as much as tells it from the others in the same output, so it may differ between two
//! outputs. [`BenchmarkNames`] remembers what each name stood for, and gives a benchmark the name that it had first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A benchmark's name, with all that its harness said about which one it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BenchmarkName {
    /// No other benchmark of the same output has this name.
    pub name: String,
    /// The name as the harness printed it.
    pub printed: String,
    /// The printed name without an ending that is, or may be, Go's number of processors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stem: Option<String>,
    /// Whether that ending may as well be a part of the name, as in `BenchmarkSize/n-10`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ambiguous: bool,
    /// Where it is from, such as its package or its program.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scope: Vec<String>,
    /// The parts of the scope that told it from others of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub qualifiers: Vec<String>,
}

impl BenchmarkName {
    /// `name`, followed by the qualifiers if there are any.
    pub fn qualify(&self, name: &str) -> String {
        if self.qualifiers.is_empty() { name.into() } else { format!("{name} ({})", self.qualifiers.join(", ")) }
    }

    /// Replaces a text, such as a temporary folder, wherever it occurs.
    pub fn replace(&mut self, from: &str, to: &str) {
        let names = [&mut self.name, &mut self.printed].into_iter().chain(&mut self.stem);
        names.chain(&mut self.scope).chain(&mut self.qualifiers).for_each(|text| *text = text.replace(from, to));
    }

    /// Whether a name that a user wrote can mean this benchmark.
    pub fn answers_to(&self, name: &str) -> bool {
        let is_in_scope = |parts: &str| parts.split(", ").all(|part| self.scope.iter().any(|own| own == part));
        let fits = |rest: &str| {
            rest.is_empty() || rest.strip_prefix(" (").and_then(|it| it.strip_suffix(')')).is_some_and(is_in_scope)
        };
        [self.printed.as_str(), self.stem()].into_iter().any(|own| name.strip_prefix(own).is_some_and(fits))
    }

    fn stem(&self) -> &str {
        self.stem.as_deref().unwrap_or(&self.printed)
    }

    /// What all the spellings of its name have in common.
    fn family(&self) -> &str {
        let mut name = self.printed.as_str();
        while let Some((start, _)) = name.rsplit_once('-').filter(|(_, end)| end.parse::<u16>().is_ok()) {
            name = start;
        }
        name
    }

    /// How much speaks for both being one benchmark, or `None` if they aren't. Scopes may differ, as they do when code
    /// moves or runs elsewhere, but not in what tells either from its namesakes.
    fn likeness(&self, other: &Self) -> Option<(bool, usize)> {
        let is_same_print = self.printed == other.printed;
        let is_same_name = is_same_print
            || (self.stem() == other.stem() && !self.is_ambiguous && !other.is_ambiguous)
            || self.stem() == other.printed
            || self.printed == other.stem();
        let covers = |a: &Self, b: &Self| b.qualifiers.iter().all(|part| a.scope.contains(part));
        let shared = self.scope.iter().filter(|part| other.scope.contains(part)).count();
        (is_same_name && covers(self, other) && covers(other, self)).then_some((is_same_print, shared))
    }
}

/// The benchmarks that have been named so far. A name occurs once for each form in which its benchmark was seen.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct BenchmarkNames(Vec<BenchmarkName>);

impl BenchmarkNames {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first form of each benchmark.
    pub fn distinct(&self) -> Vec<BenchmarkName> {
        let mut seen = HashSet::new();
        self.0.iter().filter(|it| seen.insert(&it.name)).cloned().collect()
    }

    /// Renames the benchmarks of one output. Each that is known gets its earlier name, and any other an unused one.
    pub fn assign<'b>(&mut self, benchmarks: impl IntoIterator<Item = &'b mut BenchmarkName>) {
        let mut benchmarks = Vec::from_iter(benchmarks);
        let mut families: HashMap<&str, Vec<&BenchmarkName>> = HashMap::new();
        self.0.iter().for_each(|known| families.entry(known.family()).or_default().push(known));
        let relatives = |benchmark: &BenchmarkName| families.get(benchmark.family()).map_or(&[][..], Vec::as_slice);
        let mut pairs = Vec::new();
        for (index, benchmark) in benchmarks.iter().enumerate() {
            pairs.extend(relatives(benchmark).iter().filter_map(|it| Some((it.likeness(benchmark)?, index, &it.name))));
        }
        pairs.sort_by_key(|(likeness, ..)| Reverse(*likeness));
        let (mut earlier, mut given) = (HashMap::new(), HashSet::new());
        for (_, index, name) in pairs {
            if !earlier.contains_key(&index) && given.insert(name) {
                earlier.insert(index, name.clone());
            }
        }
        let mut used: HashSet<String> = self.0.iter().map(|known| known.name.clone()).collect();
        let mut unseen = Vec::new();
        for (index, benchmark) in benchmarks.iter_mut().enumerate() {
            let in_full = benchmark.qualify(&benchmark.printed);
            let numbered = (2..usize::MAX).map(|number| format!("{in_full} #{number}"));
            let mut choices = [benchmark.name.clone(), in_full.clone()].into_iter().chain(numbered);
            let name = earlier.remove(&index).or_else(|| choices.find(|name| used.insert(name.clone())));
            benchmark.name = name.unwrap_or_default();
            if !relatives(benchmark).contains(&&**benchmark) {
                unseen.push((**benchmark).clone());
            }
        }
        self.0.append(&mut unseen);
    }
}
