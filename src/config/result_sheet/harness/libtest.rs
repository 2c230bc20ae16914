//! What `cargo bench` prints for functions marked `#[bench]`, as the bencher crate does too.

use std::sync::LazyLock;

use regex::Regex;

use super::benchmark::{Entry, join_parts};
use super::pattern;

/// The program that Cargo says it is running, on stderr. The ending of the name is a hash, which changes with the build.
pub fn executable_in(line: &str) -> Option<String> {
    static EXECUTABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*Running .*/deps/(\w+)-[0-9a-f]+"));
    EXECUTABLE.captures(line).map(|found| found[1].to_owned())
}

pub fn from_text(text: &str) -> Vec<Entry> {
    static PROGRAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*running [0-9]+ tests?\s*$"));
    static TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*test (\S.*?) +\.\.\.(.*)"));
    static RESULT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"bench: +([0-9][0-9,.]*) (\w+)/iter(?: \(.*?\))?(?: = ([0-9]+) MB/s)?"));
    let (mut programs, mut entries, mut running, mut executable) = (Vec::new(), Vec::<Entry>::new(), None, None);
    for mut line in text.lines() {
        if PROGRAM.is_match(line) {
            programs.push(std::mem::take(&mut entries));
        }
        executable = executable_in(line).or(executable);
        let count = entries.len();
        // What a benchmark prints comes between its name and its result.
        if let Some(found) = TEST.captures(line) {
            let (_, [name, rest]) = found.extract();
            (running, line) = (Some(name), rest);
        }
        if let Some(name) = running.take_if(|_| line.trim() == "FAILED") {
            entries.push(Entry::failed(name, "it panicked"));
        } else if let Some(found) = RESULT.captures(line)
            && let Some(name) = running.take()
        {
            let mut entry = Entry::printed(name, &found[1].replace(',', ""), &found[2]);
            let rate = found.get(3).and_then(|rate| rate.as_str().parse().ok());
            entry.add_counter("bytes_per_second", Vec::from_iter(rate), "MB/s");
            entries.push(entry);
        }
        entries[count..].iter_mut().for_each(|entry| entry.program.clone_from(&executable));
    }
    programs.push(entries);
    join_parts(programs)
}
