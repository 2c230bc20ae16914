//! Finds the names that a source mentions and defines. It is no preprocessor: which lines count depends on the compiler
//! and the device. It only knows that the lines under `#ifndef NAME` don't count if `NAME` is defined.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use super::declarations::{TemplateParameter, local_names, uninitialised_constants};
use super::lexer::{DIRECTIVE, NOT_CODE, pattern, tokens};

/// Matches a condition that only asks whether a macro is defined. Its groups are the negation and the name.
static IS_DEFINED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(!?) *(?:defined[ (]+([A-Za-z0-9_]+)[ )]*|(kernel_tuner))$"));
/// Matches one of Kernel Tuner's own macros. Its groups are a word or dot before it, the name, and an `=` after it.
static TUNER_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)(\w+\s+|\.|->)?\b((?:block|grid)_size_[xyz]|kernel_tuner)\b(\s*=[\w\s(*&{+-])?"));
static LINKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u)\bextern\s*"C""#));

/// A place where the source gives a name a meaning.
pub struct Definition {
    pub name: String,
    pub kind: DefinitionKind,
    /// The macros that, if one of them is defined from the start, make the compiler skip this place.
    pub skipped_if: Vec<String>,
}

pub enum DefinitionKind {
    /// A `#define`. `offset` is where its line starts.
    Macro { offset: usize, replacement: String, is_conditional: bool },
    /// A variable, parameter or field. Only those that are named like Kernel Tuner's own macros are looked for.
    Variable,
}

/// An `#if` that is still open, by the macros that make the compiler skip its current branch, and the later ones.
#[derive(Default)]
struct Conditional {
    current: Option<String>,
    later: Option<String>,
}

pub struct Outline {
    tokens: HashSet<String>,
    /// The names in headers that aren't inlined.
    further_names: Arc<HashSet<String>>,
    /// Whether the source joins tokens with `##`.
    has_pasting: bool,
    /// Whether it has `extern "C"`.
    pub has_linkage: bool,
    /// The names that it has an `#undef` for.
    pub undefined: HashSet<String>,
    pub template_parameters: Vec<TemplateParameter>,
    /// The names that occur only in the templates whose parameters they are.
    local_names: HashSet<String>,
    pub uninitialised_constants: Vec<String>,
    pub definitions: Vec<Definition>,
}

impl Outline {
    pub fn of(text: &str, further_names: Arc<HashSet<String>>) -> Self {
        // Comments become spaces, so that offsets stay the same.
        let code = NOT_CODE.replace_all(text, |found: &Captures<'_>| match &found[0] {
            string if string.starts_with('"') => string.to_owned(),
            comment => " ".repeat(comment.len()),
        });
        let template_parameters = TemplateParameter::all(&code);
        let (definitions, undefined) = definitions(&code);
        Self {
            local_names: local_names(&code, &template_parameters),
            template_parameters,
            undefined,
            uninitialised_constants: uninitialised_constants(&code),
            tokens: tokens(text).collect::<HashSet<_>>().into_iter().map(String::from).collect(),
            further_names,
            has_pasting: code.contains("##"),
            has_linkage: LINKAGE.is_match(&code),
            definitions,
        }
    }

    /// Whether a name is nothing but a parameter of templates, so that a macro would have nothing to replace.
    pub fn is_local(&self, name: &str) -> bool {
        self.local_names.contains(name) && !self.further_names.contains(name)
    }

    pub fn mentions(&self, name: &str) -> bool {
        let has = |token: &str| self.tokens.contains(token);
        let is_pasted = |(at, _): (usize, char)| has(&name[..at]) && has(&name[at..]);
        has(name) || self.further_names.contains(name) || (self.has_pasting && name.char_indices().any(is_pasted))
    }
}

/// The definitions in `code`, which has no comments, and the names that it undefines.
fn definitions(code: &str) -> (Vec<Definition>, HashSet<String>) {
    let (mut found, mut open, mut undefined, mut position) = (Vec::new(), Vec::new(), HashSet::new(), 0);
    let skipped_if = |open: &[Conditional]| open.iter().filter_map(|it| it.current.clone()).collect();
    let variables = |code: &str, open: &[Conditional]| -> Vec<Definition> {
        let variable = |name| Definition { name, kind: DefinitionKind::Variable, skipped_if: skipped_if(open) };
        let code = NOT_CODE.replace_all(code, "0");
        TUNER_NAME.captures_iter(&code).filter(is_variable).map(|found| variable(found[2].into())).collect()
    };
    for directive in DIRECTIVE.captures_iter(code) {
        let (line, rest) = (directive.get_match(), directive[2].trim());
        found.extend(variables(&code[position..line.start()], &open));
        position = line.end();
        let name = tokens(rest).next().filter(|name| rest.starts_with(name)).unwrap_or_default();
        let conditional = |is_negated: bool, name: &str| {
            let name = (!undefined.contains(name)).then(|| name.to_owned());
            if is_negated {
                Conditional { current: name, later: None }
            } else {
                Conditional { current: None, later: name }
            }
        };
        match &directive[1] {
            "ifdef" => open.push(conditional(false, name)),
            "ifndef" => open.push(conditional(true, name)),
            "if" => open.push(IS_DEFINED.captures(rest).map_or_else(Conditional::default, |test| {
                conditional(!test[1].is_empty(), test.get(2).or(test.get(3)).map_or("", |name| name.as_str()))
            })),
            "else" | "elif" => open.last_mut().into_iter().for_each(|it| it.current = it.later.clone()),
            "endif" => drop(open.pop()),
            "undef" => drop(undefined.insert(name.to_owned())),
            "define" => {
                let (offset, replacement) = (line.start(), rest[name.len()..].trim().into());
                let kind = DefinitionKind::Macro { offset, replacement, is_conditional: !open.is_empty() };
                found.push(Definition { name: name.into(), kind, skipped_if: skipped_if(&open) });
            }
            _ => {}
        }
    }
    found.extend(variables(&code[position..], &open));
    (found, undefined)
}

/// Whether a match of [`TUNER_NAME`] follows a type, is a field, or is assigned to.
fn is_variable(found: &Captures<'_>) -> bool {
    let before = found.get(1).map(|word| word.as_str().trim());
    found.get(3).is_some() || before.is_some_and(|word| !["return", "case", "else", "sizeof"].contains(&word))
}
