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

/// A response file, with a flag on each line, as compilers read it after `@`.
pub fn response_file(flags: &[String]) -> String {
    let line = |flag: &String| match flag.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c)) {
        true => format!("\"{}\"\n", flag.replace('\\', "\\\\").replace('"', "\\\"")),
        false => format!("{flag}\n"),
    };
    flags.iter().map(line).collect()
}
