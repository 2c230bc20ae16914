//! Turns the words that an experiment gives a compiler into its arguments.
//!
//! A parameter often holds several flags, as `-O3 -ffast-math` does, or none. But a macro's value and a path may hold a
//! space too, as in `-DREAL=long double`. So a word is split only where a further option starts.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?:"[^"]*"|\S)+"#).expect("the pattern is valid"));
/// Options that can't be mistaken for the subtraction in `-DLAST=n -k`.
static UNMISTAKABLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^-(?:O(?:[0-3sgz]|fast)$|[DUIL]\S|[fmW][a-z0-9]+[-=,]|fopenmp|flto|m(?:avx|sse|fma)|Wall|std=|-[a-z])";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The arguments for these flags. Paths in them are relative to `folder`.
pub fn split_flags(words: &[String], folder: &Path) -> Vec<String> {
    let mut arguments: Vec<String> = Vec::new();
    for word in words {
        let is_path = |path: Option<&str>| path.is_some_and(|path| folder.join(path).exists());
        let is_value = arguments.last().is_some_and(|option| ["-D", "-I", "-L"].contains(&option.as_str()));
        let text = word.trim();
        let has_options = text.starts_with('-') && (text.contains(char::is_whitespace) && !is_path(word.get(2..)));
        if has_options && !is_value {
            arguments.extend(options(text).into_iter().flat_map(name_and_value).map(String::from));
        } else if is_value || !text.is_empty() {
            arguments.push(if text.starts_with('-') && !is_path(word.get(2..)) { text } else { word }.into());
        }
    }
    arguments
}

/// The program and arguments that one string names, such as `ccache gcc`. The path of a file may hold spaces.
pub fn split_command(line: &str, folder: &Path) -> Vec<String> {
    shlex::split(line).filter(|_| !folder.join(line).is_file()).unwrap_or_else(|| vec![line.into()])
}

/// Cuts a text before each of its options.
fn options(text: &str) -> Vec<&str> {
    let (mut options, mut start) = (Vec::new(), 0);
    for token in TOKEN.find_iter(text).skip(1) {
        let current = text[start..token.start()].trim_end();
        let is_option = match current.starts_with("-D") && current.contains('=') {
            true => UNMISTAKABLE.is_match(token.as_str()),
            false => token.as_str().starts_with('-') && token.len() > 1,
        };
        if is_option {
            options.push(current);
            start = token.start();
        }
    }
    options.push(&text[start..]);
    options
}

/// Separates `-include my file.h` into two arguments. An option whose value is attached stays whole.
fn name_and_value(option: &str) -> Vec<&str> {
    let has_value = |name: &str| {
        name.contains(['=', ',', '/']) || (name.len() > 2 && ["-D", "-I", "-L"].iter().any(|it| name.starts_with(it)))
    };
    match option.split_once(char::is_whitespace) {
        Some((name, value)) if !has_value(name) => vec![name, value.trim_start()],
        _ => vec![option],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_split_only_where_an_option_starts() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("old -v2")).unwrap();
        for (words, arguments) in [
            ("-O3 -ffast-math", "-O3|-ffast-math"),
            ("|-O2 | | -g", "-O2|-g"),
            ("-DA=1 -DB -O2", "-DA=1|-DB|-O2"),
            ("-DREAL=long double -march=native", "-DREAL=long double|-march=native"),
            ("-DLAST=n -k|-DF(a, b)=a - b|-DTEXT=\"a -O2\"", "-DLAST=n -k|-DF(a, b)=a - b|-DTEXT=\"a -O2\""),
            ("-Imy headers|-Iold -v2|-I||my file.o", "-Imy headers|-Iold -v2|-I||my file.o"),
            ("-include my file.h --param a=1", "-include|my file.h|--param|a=1"),
        ] {
            let words: Vec<String> = words.split('|').map(String::from).collect();
            assert_eq!(split_flags(&words, folder.path()).join("|"), arguments);
        }
    }
}
