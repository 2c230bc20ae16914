//! Finds the declarations that matter to an experiment: the parameters of C++ templates, which a macro of the same name
//! would break, and the `__constant__` variables that the host has to set. The code must have no comments.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::lexer::{DIRECTIVE, TOKEN, pattern, tokens};

/// Matches the list of a C++ template's parameters.
static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\b)template\s*<([^<>]*)"));
/// Matches the rest of the declaration of `__constant__` variables.
static CONSTANT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\b)__constant__(?-u:\b)((?:[^;{]|\{[^}]*\})*);"));

pub struct TemplateParameter {
    pub name: String,
    /// Where the line of its `template` starts.
    pub line: usize,
    /// The text in which the name stands for it.
    scope: Range<usize>,
}

impl TemplateParameter {
    /// All of them, apart from those that a macro declares.
    pub fn all(code: &str) -> Vec<Self> {
        let (directives, mut found) = (directives(code), Vec::new());
        for list in TEMPLATE.captures_iter(code) {
            let (start, end) = (list.get_match().start(), list.get_match().end());
            if directives.iter().any(|directive| directive.contains(&start)) {
                continue;
            }
            let line = code[..start].rfind('\n').map_or(0, |newline| newline + 1);
            let scope = start..end + template_length(&code[end..]).unwrap_or(0);
            // A single word is the type of a parameter that has no name.
            let name = |declaration: &str| tokens(declaration.split('=').next()?).skip(1).last().map(String::from);
            found.extend(list[1].split(',').filter_map(name).map(|name| Self { name, line, scope: scope.clone() }));
        }
        found
    }
}

/// The names of `parameters` that mean nothing else anywhere in the code.
pub fn local_names(code: &str, parameters: &[TemplateParameter]) -> HashSet<String> {
    let mut names: HashSet<String> = parameters.iter().map(|parameter| parameter.name.clone()).collect();
    if names.is_empty() {
        return names;
    }
    // The preprocessor knows no templates, but it leaves a pragma to the compiler.
    let mut preprocessed = directives(code);
    preprocessed.retain(|directive| tokens(&code[directive.clone()]).next() != Some("pragma"));
    for token in TOKEN.find_iter(code) {
        let is_declared = |it: &TemplateParameter| it.name == token.as_str() && it.scope.contains(&token.start());
        if names.contains(token.as_str())
            && (!parameters.iter().any(is_declared) || preprocessed.iter().any(|it| it.contains(&token.start())))
        {
            names.remove(token.as_str());
        }
    }
    names
}

/// The `__constant__` variables that have no initialiser, and that the code mentions again.
pub fn uninitialised_constants(code: &str) -> Vec<String> {
    if !code.contains("__constant__") {
        return Vec::new();
    }
    let statements = DIRECTIVE.replace_all(code, "");
    let declarations = CONSTANT.captures_iter(&statements).map(|found| without_brackets(&found[1]));
    let name = |declarator: &str| {
        // An attribute may follow the name.
        let name = tokens(declarator).filter(|token| !token.starts_with("__")).last()?;
        let is_read = || tokens(code).filter(|token| *token == name).nth(1).is_some();
        let is_initialised = declarator.contains('=') || declarator.trim_end().ends_with('{');
        (!is_initialised && is_read()).then(|| name.to_owned())
    };
    declarations.flat_map(|declaration| Vec::from_iter(declaration.split(',').filter_map(name))).collect()
}

fn directives(code: &str) -> Vec<Range<usize>> {
    DIRECTIVE.find_iter(code).map(|directive| directive.range()).collect()
}

/// How far a template goes on after its list of parameters, or `None` if that depends on the preprocessor.
fn template_length(rest: &str) -> Option<usize> {
    let mut depth = 0_u32;
    for (position, character) in rest.char_indices() {
        match (character, depth) {
            ('#', 0) => return None,
            (';', 0) | ('}', 0 | 1) => return Some(position),
            ('{', _) => depth += 1,
            ('}', _) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The text without what is in brackets, of which only the opening one remains.
fn without_brackets(text: &str) -> String {
    let mut open: Vec<char> = Vec::new();
    let is_outside = |character: &char| {
        let is_outside = open.is_empty();
        match (character, open.last()) {
            // Within other brackets, `<` and `>` are operators.
            ('(' | '[' | '{', _) | ('<', None | Some('<')) => open.push(*character),
            (')' | ']' | '}', _) | ('>', Some('<')) => _ = open.pop(),
            _ => {}
        }
        is_outside
    };
    text.chars().filter(is_outside).collect()
}
