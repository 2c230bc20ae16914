//! Recognises a command that runs a benchmark harness, for `runner init`.

use std::path::{Path, PathBuf};

use regex::bytes::Regex;

use crate::config::result_sheet::harness::Harness;

/// Where a harness that is told to write a file writes it.
const RESULTS: &str = "{{ sample_dir }}/results.json";

/// The keys that make a command a suite.
pub struct SuiteCommand {
    pub harness: Harness,
    /// Further arguments, as templates, that make it write its times with all their digits.
    pub added: Vec<&'static str>,
    /// The file that the command already writes its results to.
    pub own_file: Option<String>,
}

impl SuiteCommand {
    pub fn recognise(command: &[String]) -> Option<Self> {
        let harness = harness_of(command)?;
        let has = |option: &str| value_of(command, option).is_some();
        let own_file = match harness {
            Harness::GoogleBenchmark => value_of(command, "--benchmark_out"),
            Harness::PytestBenchmark => value_of(command, "--benchmark-json"),
            Harness::Hyperfine => value_of(command, "--export-json").or(value_of(command, "--export-csv")),
            Harness::Jmh => value_of(command, "-rff"),
            _ => None,
        };
        let added = match harness {
            _ if own_file.is_some() => vec![],
            Harness::GoogleBenchmark if !has("--benchmark_format") => vec!["--benchmark_format=json"],
            Harness::Hyperfine if !command.contains(&"--".into()) => vec!["--export-json", RESULTS],
            Harness::Jmh if has("-rf") => vec!["-rff", RESULTS],
            Harness::Jmh if runs(command, "java") => vec!["-rf", "json", "-rff", RESULTS],
            _ => vec![],
        };
        let own_file = own_file.filter(|file| !["-", "/dev/stdout"].contains(file)).map(String::from);
        Some(Self { harness, added, own_file })
    }

    /// The file that the added arguments name, as a template.
    pub fn added_file(&self) -> Option<&'static str> {
        self.added.contains(&RESULTS).then_some(RESULTS)
    }
}

/// The value in `--option=value` or `--option value`.
fn value_of<'c>(command: &'c [String], option: &str) -> Option<&'c str> {
    let attached = command.iter().find_map(|word| word.strip_prefix(option)?.strip_prefix('='));
    attached.or_else(|| Some(&command.windows(2).find(|pair| pair[0] == option)?[1]))
}

/// Whether a program is among the words, since it may follow another such as `taskset` or `uv run`.
fn runs(command: &[String], program: &str) -> bool {
    command.iter().any(|word| Path::new(word).ends_with(program))
}

fn harness_of(command: &[String]) -> Option<Harness> {
    let (runs, starts) = (|program| runs(command, program), |start| command.iter().any(|it| it.starts_with(start)));
    let mentions = |text| command.iter().any(|word| word.to_lowercase().contains(text));
    if runs("hyperfine") {
        Some(Harness::Hyperfine)
    } else if starts("-test.bench") || (runs("go") && runs("test") && (starts("-bench") || starts("--bench"))) {
        Some(Harness::Go)
    } else if runs("cargo") && runs("bench") {
        Some(if contains(Path::new("Cargo.toml"), "criterion") { Harness::Criterion } else { Harness::CargoBench })
    } else if runs("pytest") || runs("py.test") {
        let is_suite = mentions("bench") || python_files(command).any(|file| contains(&file, r"\bbenchmark[(.]"));
        is_suite.then_some(Harness::PytestBenchmark)
    } else if (runs("java") && (mentions("jmh") || mentions("benchmarks.jar") || starts("-rf")))
        || ((runs("gradle") || runs("gradlew") || runs("sbt")) && mentions("jmh"))
    {
        Some(Harness::Jmh)
    } else {
        // A program either loads the library, or holds the text of its `--help`.
        let is_linked =
            |program: PathBuf| contains(&program, r"libbenchmark(_main)?\.so|\[--benchmark_(list_tests|filter)=");
        (starts("--benchmark_") || which::which(command.first()?).is_ok_and(is_linked))
            .then_some(Harness::GoogleBenchmark)
    }
}

/// The Python files that a command names, and those directly in the folders that it names or in the working folder.
fn python_files(command: &[String]) -> impl Iterator<Item = PathBuf> {
    let named: Vec<&Path> = command.iter().skip(1).map(Path::new).filter(|path| path.exists()).collect();
    let open = |path: &Path| match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path.to_owned()],
    };
    let roots = if named.is_empty() { vec![Path::new(".")] } else { named };
    roots.into_iter().flat_map(open).filter(|path| path.extension().is_some_and(|extension| extension == "py"))
}

fn contains(file: &Path, pattern: &str) -> bool {
    const MAX_BYTES: u64 = 1 << 28;
    file.metadata().is_ok_and(|it| it.is_file() && it.len() < MAX_BYTES)
        && std::fs::read(file).is_ok_and(|content| Regex::new(pattern).is_ok_and(|regex| regex.is_match(&content)))
}
