//! Finds the names that a source shows to the linker, so that an export can give them a prefix.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::{Captures, Regex};

use super::lexer::{DIRECTIVE, NOT_CODE, TOKEN, pattern, tokens};

/// Matches a call of `__attribute__` or the like, or an attribute in double brackets.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    let keyword = r"(?-u:\b)(?:__attribute__|__declspec|__asm__|__typeof__|_Alignas|alignas|decltype)";
    pattern(&format!(r"{keyword}\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[\[[^\]]*\]\]"))
});
/// Matches the innermost arguments or parameters of a template.
static ANGLE_BRACKETS: LazyLock<Regex> = LazyLock::new(|| pattern(r"<[^<>]*>"));
/// Matches the extent of an array, or the innermost brackets of a call.
static BRACKETS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[^\[\]]*\]|\([^()]*\)"));
/// Matches the start of a pointer to a function or to an array, up to its name.
static POINTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([^(=]*)\(\s*[*&]\s*(?:const\s+)?(\w+)[^()]*\)"));
static CHARACTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"'(?:\\.|[^'\\])'"));
/// Matches a line marker of the preprocessor on entering a header (flag 1) or on leaving it (flag 2).
static LINE_MARKER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^# \d+ ".*" ([12])(?: \d)*$"#));

/// What a source shows to the linker.
pub struct ExternalNames {
    /// The names that a macro can give a prefix.
    pub own: IndexSet<String>,
    /// The C++ definitions whose symbols no such prefix changes, such as an operator on a library's types.
    pub shared: IndexSet<String>,
}

#[derive(PartialEq)]
enum Block {
    /// `extern "C" { … }`.
    Linkage,
    /// `namespace std { … }`, which a source opens only to specialise its templates.
    Std,
    Namespace,
    /// That of a function, a class or an initialiser.
    Body,
}

/// The namespaces, classes, functions and variables that a source defines at its top level, unless they are `static`,
/// and those of `kernels` that it mentions. `preprocessed` is the output of `cc -E -dD`. A name that is also a macro is
/// left out, as is a C++ function whose symbol has the name of such a class in it anyway.
pub fn external_names(preprocessed: &str, kernels: &[&str], is_cpp: bool) -> ExternalNames {
    let own = without_headers(preprocessed);
    let text = CHARACTER.replace_all(&own, "0");
    let text = NOT_CODE.replace_all(&text, " ");
    let macros = macro_names(&text, "define");
    let code = DIRECTIVE.replace_all(&text, " ");
    let mut names: IndexSet<String> = tokens(&code).filter(|token| kernels.contains(token)).map(String::from).collect();
    let (mut open, mut classes, mut maybe_shared, mut start) = (Vec::new(), HashSet::new(), Vec::new(), 0);
    for (position, sign) in code.match_indices(['{', '}', ';']) {
        let head = &code[std::mem::replace(&mut start, position + 1)..position];
        if sign == "}" {
            open.pop();
            continue;
        }
        if open.last() == Some(&Block::Body) {
            open.extend((sign == "{").then_some(Block::Body));
            continue;
        }
        let (whole_head, head) = (head, without_all(&ANGLE_BRACKETS, &DECORATION.replace_all(head, " ")));
        let words = Vec::from_iter(tokens(&head));
        let has_c_linkage = !is_cpp || open.contains(&Block::Linkage) || words.first() == Some(&"extern");
        let is_visible = has_c_linkage || !(open.contains(&Block::Namespace) || open.contains(&Block::Std));
        let name_after =
            |keywords: &[&str]| Some(words.windows(2).find(|pair| keywords.contains(&pair[0]))?[1].to_owned());
        if sign == ";" {
            names.extend(variable_names(&head).filter(|_| is_visible));
        } else if words == ["extern"] {
            open.push(Block::Linkage);
        } else if words == ["namespace", "std"] {
            open.push(Block::Std);
        } else if words.contains(&"namespace") {
            names.extend(name_after(&["namespace"]).filter(|_| open.is_empty()));
            open.push(Block::Namespace);
        } else {
            // The symbol of an operator or a specialisation gets a prefix only through an own name in its head.
            let may_be_shared =
                open.contains(&Block::Std) || words.contains(&"operator") || words.contains(&"template");
            if is_cpp && may_be_shared && !words.contains(&"static") && !open.contains(&Block::Namespace) {
                maybe_shared.push(whole_head);
            }
            open.push(Block::Body);
            let class = name_after(&["struct", "class", "union"]).filter(|_| !head.contains(['(', '=']));
            match class {
                _ if !is_visible => {}
                // What follows `std::` or the name of a class is a specialisation or a member.
                Some(name) if head.contains(&format!("{name}::")) => {}
                Some(name) => {
                    classes.insert(name.clone());
                    names.insert(name);
                }
                None => {
                    // An overload such as `sqrt(vector)` must keep its name, which the standard library's has too.
                    let parameters = head.split_once('(').map_or("", |(_, rest)| rest);
                    let is_distinct = !has_c_linkage && tokens(parameters).any(|word| classes.contains(word));
                    names.extend(variable_names(&head).chain(function_name(&head).filter(|_| !is_distinct)));
                }
            }
        }
    }
    names.retain(|name| !macros.contains(name.as_str()));
    // `<cmath>` undefines `sqrt` after `<math.h>` has declared it, so a macro of that name would break it.
    let undefined = if is_cpp { macro_names(preprocessed, "undef") } else { HashSet::new() };
    let (mut shared, own): (IndexSet<_>, IndexSet<_>) = names.into_iter().partition(|it| undefined.contains(&**it));
    maybe_shared.retain(|head| !tokens(head).any(|word| own.contains(word) || shared.contains(word)));
    shared.extend(maybe_shared.iter().map(|head| Vec::from_iter(head.split_whitespace()).join(" ")));
    ExternalNames { own, shared }
}

/// The macros that the directives of one `kind`, such as `define`, name.
fn macro_names<'t>(text: &'t str, kind: &str) -> HashSet<&'t str> {
    let directives = DIRECTIVE.captures_iter(text).filter(|directive| &directive[1] == kind);
    directives.filter_map(|directive| tokens(directive.get(2)?.as_str()).next()).collect()
}

/// The source with `prefix` before each of `names` that a conditional directive tests. Such a name wasn't a macro in
/// tuning, and must not look like one once a macro renames it.
pub fn with_conditions_unchanged(source: &str, names: &IndexSet<String>, prefix: &str) -> String {
    let rename = |token: &Captures<'_>| format!("{}{}", if names.contains(&token[0]) { prefix } else { "" }, &token[0]);
    let directive = |found: &Captures<'_>| match found[1].starts_with("if") || found[1].starts_with("elif") {
        true => TOKEN.replace_all(&found[0], rename).into_owned(),
        false => found[0].to_owned(),
    };
    DIRECTIVE.replace_all(source, directive).into_owned()
}

/// The lines of a preprocessor's output that didn't come from a header.
fn without_headers(preprocessed: &str) -> String {
    let (mut own, mut depth) = (String::new(), 0_usize);
    for line in preprocessed.lines() {
        match LINE_MARKER.captures(line) {
            Some(marker) if &marker[1] == "1" => depth += 1,
            Some(_) => depth = depth.saturating_sub(1),
            None if depth == 0 => own.extend([line, "\n"]),
            None => {}
        }
    }
    own
}

/// The text without the matches of `brackets`, however deeply they are nested.
fn without_all(brackets: &Regex, text: &str) -> String {
    let mut text = text.to_owned();
    while brackets.is_match(&text) {
        text = brackets.replace_all(&text, " ").into_owned();
    }
    text
}

/// The last name in a declarator, unless it is a member's.
fn declared_name(declarator: &str) -> Option<String> {
    let name = tokens(declarator).last()?;
    (!declarator.trim_end().ends_with(&format!("::{name}"))).then(|| name.into())
}

/// The variables that the statement `head` defines.
fn variable_names(head: &str) -> impl Iterator<Item = String> {
    const OTHERS: [&str; 7] = ["enum", "static", "extern", "typedef", "using", "operator", "namespace"];
    let head = POINTER.replace(head, "$1 $2 =");
    let first = head.split(['=', '[', ',']).next().unwrap_or_default();
    let words = Vec::from_iter(tokens(first));
    let is_type = words.iter().rev().skip(1).take(1).any(|word| ["struct", "class", "union"].contains(word));
    // A constant is local to its file, unless it is `inline` or a template.
    let is_local = words.contains(&"constexpr") && !words.contains(&"inline") && !words.contains(&"template");
    let is_other = is_type || is_local || first.contains('(') || OTHERS.iter().any(|word| words.contains(word));
    let is_variable = words.len() > 1 && !is_other;
    let declarators = if is_variable { without_all(&BRACKETS, &head) } else { String::new() };
    Vec::from_iter(declarators.split(',').filter_map(|it| declared_name(it.split('=').next()?))).into_iter()
}

/// The name of the function whose body follows `head`.
fn function_name(head: &str) -> Option<String> {
    let before = head.split_once('(')?.0;
    let is_hidden = tokens(before).any(|word| ["static", "operator"].contains(&word));
    declared_name(before).filter(|_| !is_hidden && !before.contains('=') && !POINTER.is_match(head))
}

#[cfg(test)]
mod tests {
    use super::external_names;

    fn names(source: &str, is_cpp: bool) -> String {
        Vec::from_iter(external_names(source, &["kernel", "absent"], is_cpp).own).join(" ")
    }

    #[test]
    fn only_what_the_linker_sees_is_named_in_c() {
        let source = "# 1 \"/usr/include/x.h\" 1 3 4\nint theirs() {}\n# 2 \"k.c\" 2\n#define both both
            typedef struct { int a; } pair; struct point { int x; }; struct later; int both;
            static int hidden(int n) { int local = '}'; return local; } static float own[2] = {1, 2};
            extern int other; double sqrt(double); enum colour { red, green }; struct point origin;
            float table[2] = {1, 2}; int calls; __attribute__((aligned(64))) const float *start = 0;
            float (*pick)(float) = sqrtf; _Alignas(64) float a[4], b[2]; int moved(struct point p) { return 1; }";
        assert_eq!(names(source, false), "point origin table calls start pick a b moved");
    }

    #[test]
    fn a_namespace_or_a_class_stands_for_what_has_its_name_in_cpp() {
        let source = "struct point { int x; int get() { return x; } }; inline point sqrt(point p) { return p; }
            inline constexpr std::array<std::pair<int, long>, 2> table = {}; int point::other() { return 1; }
            namespace fast { inline float exp(float x) { return x; } extern \"C\" int shown() { return 1; } }
            namespace ops { void kernel() {} } namespace { int hidden; } int point::shared = 1;
            namespace std { template <> struct hash<point> {}; } template <> struct std::less<point> {};
            template <class T, int N = 2> inline T times(T x) { return N * x; }
            template <int N> constexpr int twice = 2 * N; constexpr int size = 4; [[gnu::hot]] inline int one() { return 1; }";
        assert_eq!(names(source, true), "kernel point table fast shown ops times twice one");
    }

    #[test]
    fn what_no_macro_can_rename_is_shared() {
        let source = "# 1 \"cmath\" 1 3\n#undef sqrt\n# 2 \"k.cpp\" 2\ndouble sqrt(double x, int steps) { return x; }
            struct point {}; point operator+(point a, point) { return a; } template <class T> T twice(T x) { return x; }
            inline pair operator-(pair a) { return a; } static pair operator+(pair a) { return a; }
            namespace std { template <> struct less<pair> {}; template <> struct less<point> {}; }
            namespace { pair operator!(pair a) { return a; } }";
        let names = external_names(source, &[], true);
        assert_eq!(Vec::from_iter(names.own), ["point", "twice"]);
        let shared = ["sqrt", "inline pair operator-(pair a)", "template <> struct less<pair>"];
        assert_eq!(Vec::from_iter(names.shared), shared);
    }
}
