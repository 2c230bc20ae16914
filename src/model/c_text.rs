//! Writes names, values and remarks as C, so that no text of a user's can break the code around it.

use super::Value;

/// The keywords of C and C++ that a parameter might be named after, and the macros that compilers define unasked.
const RESERVED: &str = "alignas alignof and asm auto bool break case catch char class concept const constexpr continue \
    default delete do double else enum explicit export extern false float for friend goto if inline int linux long \
    mutable namespace new noexcept not nullptr operator or private protected public register requires restrict return \
    short signed sizeof static struct switch template this throw true try typedef typeid typename typeof union unix \
    unsigned using virtual void volatile while xor INFINITY NAN NULL";

/// A valid identifier. Any character other than an ASCII letter or digit becomes `_`, and a keyword gets one at its end.
pub fn identifier(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match name.starts_with(|c: char| !c.is_ascii_digit()) {
        true if RESERVED.split(' ').any(|word| word == name) => name + "_",
        true => name,
        false => format!("_{name}"),
    }
}

/// An [`identifier`] that isn't among `taken`, to which it is added.
pub fn new_identifier(text: &str, taken: &mut Vec<String>) -> String {
    let mut name = identifier(text);
    while taken.contains(&name) {
        name.push('_');
    }
    taken.push(name.clone());
    name
}

/// Text that can stand on one line of a `/* */` comment.
pub fn comment_text(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // At the end of a line, the trigraph `??/` would join the next line to it.
    text.replace(is_unsafe, " ").replace("*/", "* /").replace("/*", "/ *").replace("??/", "?? /")
}

/// A constant, or the initialiser of an array.
pub fn literal(value: &Value) -> String {
    match value {
        Value::Bool(flag) => u8::from(*flag).to_string(),
        // C has no negative literals, and this number's magnitude fits no signed type.
        Value::Int(i64::MIN) => format!("({} - 1)", i64::MIN + 1),
        Value::Int(_) | Value::Float(_) => value.to_string(),
        Value::List(items) => format!("{{{}}}", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        _ => string(&value.to_string()),
    }
}

/// A string literal in ASCII. A question mark is escaped, because two of them may start a trigraph.
pub fn string(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'\n' => "\\n".into(),
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
