//! Finds the names that a source shows to the linker, so that an export can give them a prefix.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use super::lexer::{DIRECTIVE, NOT_CODE, pattern, tokens};

/// Matches a call of `__attribute__` or the like, or the parameters of a template.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u:\b)(?:(?:__\w+|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|template\s*<[^<>]*>)")
});

/// The functions, classes and variables that a source defines at its top level, unless they are `static`, and those of
/// `kernels` that it mentions. A name that is also a macro is left out. So is whatever a macro defines, unless
/// it is a kernel.
pub fn external_names(source: &str, kernels: &[&str]) -> IndexSet<String> {
    let text = NOT_CODE.replace_all(source, " ");
    let definitions = DIRECTIVE.captures_iter(&text).filter(|directive| &directive[1] == "define");
    let macros: HashSet<&str> = definitions.filter_map(|directive| tokens(directive.get(2)?.as_str()).next()).collect();
    let code = DIRECTIVE.replace_all(&text, " ");
    let mut names: IndexSet<String> = tokens(&code).filter(|token| kernels.contains(token)).map(String::from).collect();
    let (mut depth, mut start) = (0_usize, 0);
    for (position, sign) in code.match_indices(['{', '}', ';']) {
        let head = &code[std::mem::replace(&mut start, position + 1)..position];
        match sign {
            // What a namespace or `extern "C"` holds is still outside any function or class.
            "{" if depth == 0 && (tokens(head).any(|word| word == "namespace") || head.trim() == "extern") => {}
            "{" => {
                names.extend((depth == 0).then(|| variable_name(head).or_else(|| defined_name(head))).flatten());
                depth += 1;
            }
            "}" => depth = depth.saturating_sub(1),
            _ => names.extend((depth == 0).then(|| variable_name(head)).flatten()),
        }
    }
    names.retain(|name| !macros.contains(name.as_str()));
    names
}

/// The name of the first variable that the statement `head` defines.
fn variable_name(head: &str) -> Option<String> {
    const OTHERS: &str = "static extern typedef using constexpr struct class union enum operator namespace";
    let head = DECORATION.replace_all(head, " ");
    let declarator = head.split(['=', '[']).next()?.trim_end();
    let words: Vec<&str> = tokens(declarator.split(',').next()?).collect();
    let is_other = declarator.contains('(') || OTHERS.split(' ').any(|word| words.contains(&word));
    // A comma after `<` is within a type, and a name after `::` is a member's.
    let name = words.last().filter(|name| words.len() > 1 && !declarator.ends_with(&format!("::{name}")))?;
    let is_cut = declarator.contains('<') && declarator.contains(',');
    (!is_other && !is_cut).then(|| (*name).into())
}

/// The name of the function or class whose body follows `head`.
fn defined_name(head: &str) -> Option<String> {
    let head = DECORATION.replace_all(head, " ");
    let words: Vec<&str> = tokens(&head).collect();
    if words.iter().any(|word| ["static", "operator", "enum"].contains(word)) {
        return None;
    }
    let name = match head.split_once('(') {
        // A member has the prefix of its class, and a specialisation that of its template.
        Some((before, _)) if before.contains('=') || before.trim_end().ends_with('>') => return None,
        Some((before, _)) => tokens(before).last().filter(|name| !before.trim_end().ends_with(&format!("::{name}")))?,
        None if head.contains(['=', '<']) => return None,
        None => words.windows(2).find(|pair| ["struct", "class", "union"].contains(&pair[0]))?[1],
    };
    Some(name.into())
}

#[cfg(test)]
mod tests {
    use super::external_names;

    #[test]
    fn only_what_the_linker_sees_is_named() {
        let source = "#define K(name) void name() {}
            K(made) // void remark() {}
            typedef struct { int a; } pair; struct point { int x; int get() { return x; } }; struct later;
            static int hidden(int n) { int local = n; return local; } static float own[2] = {1, 2};
            extern int theirs; double sqrt(double); constexpr int four = 4; enum colour { red, green };
            float table[2] = {1, 2}; int calls; __attribute__((aligned(64))) const float *start = 0;
            namespace ops { template <int N = 2> inline int times(int x) { return N * x; } }
            int point::other() { return 1; } int point::shared = 1; std::pair<int, long> both;";
        let names = Vec::from_iter(external_names(source, &["made", "absent"])).join(" ");
        assert_eq!(names, "made point table calls start times");
    }
}
