//! The flags of an exported kernel, which is compiled in another folder than the experiment's.

use std::path::Path;

/// The options whose value is a path, and may follow them without a space.
const PATH_OPTIONS: [&str; 7] = ["-I", "-L", "-isystem", "-iquote", "-idirafter", "-include", "--include-path="];

/// Flags with their paths made absolute, since the experiment's folder is not where the user will compile.
pub fn with_absolute_paths(flags: Vec<String>, folder: &Path) -> Vec<String> {
    let absolute = |path: &str| {
        let is_relative = !path.is_empty() && !path.starts_with('-') && Path::new(path).is_relative();
        Some(folder.join(path).canonicalize().ok().filter(|_| is_relative)?.to_str()?.to_owned())
    };
    let mut is_macro = false;
    let convert = |flag: String| {
        if std::mem::replace(&mut is_macro, flag == "-D" || flag == "-U") {
            return flag;
        }
        let attached = |option: &&str| Some(format!("{option}{}", absolute(flag.strip_prefix(option)?)?));
        PATH_OPTIONS.iter().find_map(attached).or_else(|| absolute(&flag)).unwrap_or(flag)
    };
    flags.into_iter().map(convert).collect()
}

/// Takes `-D` and `-U` out of the flags, and returns them as directives. As flags they would also apply to any other
/// export that the same command compiles.
pub fn take_macros(flags: &mut Vec<String>) -> String {
    // A header that a flag includes is read before the source, and may need the macros.
    let are_needed = flags.iter().any(|flag| flag.starts_with("-include") || flag.starts_with("-imacros"));
    let (mut directives, mut all) = (String::new(), std::mem::take(flags).into_iter());
    while let Some(flag) = all.next() {
        let Some((option @ ("-D" | "-U"), text)) = flag.split_at_checked(2) else {
            flags.push(flag);
            continue;
        };
        let text = if text.is_empty() { all.next().unwrap_or_default() } else { text.into() };
        let (head, value) = text.split_once('=').unwrap_or((&text, "1"));
        directives += &format!("#undef {}\n", head.split('(').next().unwrap_or(head));
        if option == "-D" {
            directives += &format!("#define {head} {}\n", value.lines().next().unwrap_or_default());
        }
        flags.extend(are_needed.then(|| format!("{option}{text}")));
    }
    directives
}

/// A response file, with a flag on each line, as compilers read it after `@`.
pub fn response_file(flags: &[String]) -> String {
    let line = |flag: &String| match flag.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c)) {
        true => format!("\"{}\"\n", flag.replace('\\', "\\\\").replace('"', "\\\"")),
        false => format!("{flag}\n"),
    };
    flags.iter().map(line).collect()
}
