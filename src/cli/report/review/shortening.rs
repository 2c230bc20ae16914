//! Shortens values that are shown side by side, so that what tells them apart is kept.
//!
//! A report that is shared keeps only the last two components of an absolute path, and only the start of a long cell.
//! That would make `/opt/v1/bin/cc` and `/opt/v2/bin/cc` look alike. It leaves alone what has been shortened here.

use std::collections::{HashMap, HashSet};

use crate::workflow::published::UserIdentity;

/// Values up to this many bytes are shown whole. Markdown cuts a cell at 300 characters.
const MAX_WHOLE_BYTES: usize = 240;
/// How many words are kept on each side of one that differs.
const CONTEXT_WORDS: usize = 4;
const SEPARATORS: [char; 12] = [' ', '\n', '"', '\'', '=', ':', ',', ';', '(', ')', '[', ']'];

/// Shortens each path that only some of the texts have, by dropping no more than the folders that all such paths share.
pub fn with_distinct_paths(texts: &[&str]) -> Vec<String> {
    let (user, mut holders) = (UserIdentity::new("/".as_ref()), HashMap::<&str, usize>::new());
    for text in texts {
        let is_path = |word: &&str| !word.starts_with("//") && user.shorten_paths(word) != *word;
        let paths: HashSet<&str> = text.split(SEPARATORS).filter(is_path).collect();
        paths.into_iter().for_each(|path| *holders.entry(path).or_default() += 1);
    }
    holders.retain(|_, count| *count < texts.len());
    let paths: HashMap<&str, _> = holders.into_keys().map(|word| (word, split_path(word))).collect();
    let Some((_, first)) = paths.values().next().filter(|_| paths.len() > 1) else {
        return texts.iter().map(|text| (*text).to_owned()).collect();
    };
    let shared_with = |parts: &[&str]| first.iter().zip(parts).take_while(|(a, b)| a == b).count();
    let droppable = paths.values().map(|(_, parts)| shared_with(parts).min(parts.len().saturating_sub(2))).min();
    let shorten = |piece: &str| {
        let word = piece.trim_end_matches(SEPARATORS);
        paths.get(word).map_or(piece.to_owned(), |(flag, parts)| {
            format!("{flag}…/{}{}", parts[droppable.unwrap_or(0)..].join("/"), &piece[word.len()..])
        })
    };
    texts.iter().map(|text| text.split_inclusive(SEPARATORS).map(shorten).collect()).collect()
}

/// What precedes the path in a word such as `-I/usr/include`, and the path's components.
fn split_path(word: &str) -> (&str, Vec<&str>) {
    let (flag, path) = word.split_at(word.find(['/', '.', '~']).unwrap_or(0));
    (flag, path.split('/').filter(|part| !part.is_empty()).collect())
}

/// Shortens a long `text` to the words around those in which it differs from `other`.
pub fn around_differences(text: &str, other: &str) -> String {
    if text.len() <= MAX_WHOLE_BYTES {
        return text.into();
    }
    let is_boundary = |c: char| c == '/' || SEPARATORS.contains(&c);
    let [words, others] = [text, other].map(|text| text.split_inclusive(is_boundary).collect::<Vec<_>>());
    // The first and the last difference also locate words that were only moved, or that only `other` has.
    let first = words.iter().zip(&others).take_while(|(a, b)| a == b).count();
    let last = words.len() - words.iter().rev().zip(others.iter().rev()).take_while(|(a, b)| a == b).count();
    let others: HashSet<&str> = others.into_iter().collect();
    let differs =
        |index: usize| index == first || index == last || words.get(index).is_some_and(|it| !others.contains(it));
    let mut shortened = String::new();
    for (index, word) in words.iter().enumerate() {
        if (index.saturating_sub(CONTEXT_WORDS)..=index + CONTEXT_WORDS).any(differs) {
            shortened += word;
        } else if !shortened.ends_with('…') {
            shortened.push('…');
        }
    }
    shortened
}
