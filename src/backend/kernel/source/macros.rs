//! Chooses the macros that a source gets, and writes them into it. The default ones are those of Kernel Tuner: each
//! parameter, the extents of the block and the grid, and `kernel_tuner`. Only those that the source mentions are
//! defined, so that points which differ in the others share one build.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};

use super::declarations::TemplateParameter;
use super::lexer::{TOKEN, pattern, tokens};
use super::outline::{Definition, DefinitionKind, Outline};
use crate::backend::device::protocol::{Geometry, KernelLaunch};
use crate::backend::kernel::table::KernelTable;
use crate::config::document::Node;
use crate::config::experiment::Case;
use crate::model::Value;

/// Matches a pragma whose count is a name. Its groups are the pragma, `GCC`, the name, and the start of a comment.
static UNROLL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^([ \t]*#[ \t]*pragma[ \t]+(GCC[ \t]+)?unroll)[ \t(]+([A-Za-z_][A-Za-z0-9_]*)[ \t)]*($|//|/\*)")
});

/// Whether a source may define a macro again.
#[derive(Clone, Copy, PartialEq)]
enum Redefinition {
    Allowed,
    /// For a value that isn't tuned. The source may state it again, or compute it.
    UnlessDifferent,
    Forbidden,
}

struct Macro {
    value: String,
    redefinition: Redefinition,
    /// Whether a `-D` flag defines it.
    is_flag: bool,
}

#[derive(Default)]
pub struct Macros {
    all: IndexMap<String, Macro>,
}

impl Macros {
    /// The macros for a source that is compiled with `flags`, and whose kernels are started by `launches`.
    pub fn choose(
        case: &Case,
        table: &KernelTable,
        outline: &Outline,
        (flags, launches): (&[String], &[KernelLaunch]),
        is_template: bool,
    ) -> Self {
        let (mut macros, grid) = (Self::default(), &case.experiment.grid);
        let is_tuned = |name: &String| grid.params().contains(name) && !grid.is_constant(name);
        let templates = |key: &str| case.backend_table().find(key).map(Node::templates).unwrap_or_default();
        for (name, value) in flag_macros(flags) {
            let is_fixed = templates("flags").is_empty();
            let redefinition = if is_fixed { Redefinition::Allowed } else { Redefinition::UnlessDifferent };
            macros.all.insert(name.into(), Macro { value: value.into(), redefinition, is_flag: true });
        }
        for (name, value) in table.defines.iter().flatten() {
            let redefinition = match templates(&format!("defines.{name}")).first() {
                Some((template, _)) if template.paths().iter().any(is_tuned) => Redefinition::Forbidden,
                Some(_) => Redefinition::UnlessDifferent,
                None => Redefinition::Allowed,
            };
            macros.add(name, &value.0, redefinition);
        }
        let is_automatic = table.defines.is_none() && !is_template;
        // A macro would break the declaration of anything by which the kernel gets a value in another way.
        let is_passed = |name: &str| {
            let mut kernels = table.name.iter().chain(table.launch.iter().flatten().map(|launch| &launch.name));
            let is_template_argument = outline.template_parameters.iter().any(|it| it.name == name)
                && kernels.any(|kernel| tokens(kernel).any(|token| token == name));
            is_template_argument
                || outline.is_local(name)
                || table.args.contains_key(name)
                || table.symbols.contains_key(name)
        };
        let is_needed = |macros: &Self, name: &str| {
            let is_read = if outline.mentions(name) { is_automatic } else { macros.mention(name) };
            is_read && !is_passed(name) && macros.get(name).is_none()
        };
        while let Some((name, value)) = case.values().find(|(name, _)| is_needed(&macros, name)) {
            let redefinition = if is_tuned(name) { Redefinition::Forbidden } else { Redefinition::UnlessDifferent };
            macros.add(name, &macro_text(value), redefinition);
        }
        // Kernel Tuner's names yield to any that the experiment or the source has for something else.
        for (name, value) in tuner_macros(launches).filter(|_| is_automatic) {
            if is_needed(&macros, name) && !macros.all.contains_key(name) && !macros.is_own(name, outline) {
                macros.add(name, &value.to_string(), Redefinition::Allowed);
            }
        }
        macros
    }

    /// A macro that is written into the source.
    fn get(&self, name: &str) -> Option<&Macro> {
        self.all.get(name).filter(|it| !it.is_flag)
    }

    /// Whether the value of such a macro has this name in it.
    fn mention(&self, name: &str) -> bool {
        let mut values = self.all.values().filter(|it| !it.is_flag && it.value.contains(name));
        values.any(|it| tokens(&it.value).any(|token| token == name))
    }

    fn add(&mut self, name: &str, value: &str, redefinition: Redefinition) {
        let value = match value {
            "true" => "1".into(),
            "false" => "0".into(),
            value => value.replace('\n', " "),
        };
        self.all.shift_remove(name);
        self.all.insert(name.into(), Macro { value, redefinition, is_flag: false });
    }

    fn is_skipped(&self, definition: &Definition) -> bool {
        definition.skipped_if.iter().any(|name| self.all.contains_key(name))
    }

    /// Whether the source has a variable with this name, or a macro that is more than a default.
    fn is_own(&self, name: &str, outline: &Outline) -> bool {
        let definitions = outline.definitions.iter().filter(|it| it.name == name && !self.is_skipped(it));
        let mut kinds = definitions.filter(|it| !it.skipped_if.contains(&it.name)).map(|it| &it.kind);
        kinds.any(|kind| !matches!(kind, DefinitionKind::Macro { is_conditional: true, .. }))
    }

    /// Lets the source define any macro again.
    pub fn allow_redefinition(&mut self) {
        self.all.values_mut().for_each(|it| it.redefinition = Redefinition::Allowed);
    }

    /// Replaces the macros in a kernel's name, and the parameters among its template arguments, as in `add<T, 4>`.
    pub fn fill_name(&self, case: &Case, name: &str) -> String {
        let value = |found: &Captures<'_>| {
            let is_argument = name[..found.get_match().start()].contains('<');
            let parameter = case.get(&found[0]).filter(|_| is_argument).map(macro_text);
            let defined = self.get(&found[0]).map(|it| it.value.clone());
            defined.or(parameter).unwrap_or_else(|| found[0].to_owned())
        };
        TOKEN.replace_all(name, value).into_owned()
    }

    /// What is wrong with the lines that conflict with a macro, by where they start. A compiler only warns of a
    /// redefinition, and not even that after `#undef`. Of a broken template it doesn't name the cause.
    fn conflicts(&self, outline: &Outline) -> BTreeMap<usize, String> {
        let redefinition = |definition: &Definition| {
            let Definition { name, kind: DefinitionKind::Macro { offset, replacement, .. }, .. } = definition else {
                return None;
            };
            (!self.is_skipped(definition) && self.all.get(name)?.forbids(replacement)).then(|| {
                (*offset, format!("the source redefines the parameter {name}, so put this under #ifndef {name}"))
            })
        };
        let broken_template = |TemplateParameter { name, line, .. }: &TemplateParameter| {
            (self.all.get(name)?.value != *name && !outline.undefined.contains(name)).then(|| {
                (*line, format!("the macro {name} replaces this template parameter, so rename one of the two"))
            })
        };
        let templates = outline.template_parameters.iter().filter_map(broken_template);
        outline.definitions.iter().filter_map(redefinition).chain(templates).collect()
    }

    /// The source with the macros at its top. `outline` must be that of `text`.
    pub fn apply(&self, text: &str, outline: &Outline) -> String {
        let mut source = String::new();
        for (name, Macro { value, .. }) in self.all.iter().filter(|(_, it)| !it.is_flag) {
            let _ = writeln!(source, "#define {name} {value}");
        }
        // The line of a conflict is turned into an `#error`, which has an effect only if the preprocessor reaches it.
        let mut position = 0;
        for (offset, message) in self.conflicts(outline) {
            let _ = write!(source, "{}#error {message}: ", &text[position..offset]);
            position = offset;
        }
        source += &text[position..];
        if self.all.is_empty() || !outline.mentions("unroll") {
            return source;
        }
        // Not every compiler expands macros in a pragma, so the count is written in. As in other tuners,
        // `#pragma unroll 0` leaves the choice to the compiler.
        let unroll = |found: &Captures<'_>| match self.get(&found[3]) {
            Some(count) if count.value == "0" && found.get(2).is_none() => found[4].to_owned(),
            Some(count) => format!("{} {}{}", &found[1], count.value, &found[4]),
            None => found[0].to_owned(),
        };
        UNROLL.replace_all(&source, unroll).into_owned()
    }
}

impl Macro {
    fn forbids(&self, replacement: &str) -> bool {
        let word = replacement.trim_matches(['(', ')', ' ']);
        let number = |text: &str| text.trim_end_matches(['f', 'F', 'l', 'L', 'u', 'U']).parse::<f64>().ok();
        let is_different = match (number(word), number(&self.value)) {
            (Some(stated), Some(given)) => stated != given,
            // An expression or another macro may well have the same value.
            (None, Some(_)) => false,
            _ => word != self.value && tokens(word).next() == Some(word),
        };
        self.redefinition == Redefinition::Forbidden
            || (self.redefinition == Redefinition::UnlessDifferent && is_different)
    }
}

/// The macros that Kernel Tuner defines besides the parameters. An extent is left out unless all launches share it.
fn tuner_macros(launches: &[KernelLaunch]) -> impl Iterator<Item = (&'static str, u64)> {
    const NAMES: [&str; 6] =
        ["block_size_x", "block_size_y", "block_size_z", "grid_size_x", "grid_size_y", "grid_size_z"];
    let shared = move |(index, name): (usize, &'static str)| {
        let extent = |geometry: Geometry| if index < 3 { geometry.block[index] } else { geometry.grid()[index - 3] };
        let mut extents = launches.iter().map(|launch| launch.geometry.map(extent));
        let first = extents.next()??;
        extents.all(|other| other == Some(first)).then_some((name, first))
    };
    // This comes first, because it decides which of the source's own definitions count.
    [("kernel_tuner", 1)].into_iter().chain(NAMES.into_iter().enumerate().filter_map(shared))
}

/// The names and values that `-DNAME=value` or `-D NAME=value` define among `flags`.
fn flag_macros(flags: &[String]) -> impl Iterator<Item = (&str, &str)> {
    flags.iter().enumerate().filter_map(|(index, flag)| {
        let text = match flag.strip_prefix("-D")?.trim_start() {
            "" => flags.get(index + 1)?.as_str(),
            text => text,
        };
        Some(text.split_once('=').unwrap_or((text, "1")))
    })
}

fn macro_text(value: &Value) -> String {
    match value {
        Value::List(items) => format!("{{{}}}", items.iter().map(macro_text).collect::<Vec<_>>().join(", ")),
        value => value.to_string(),
    }
}
