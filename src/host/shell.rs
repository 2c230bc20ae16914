//! Quoting for POSIX shells.

/// Quotes `text`, if necessary, so that a shell reads it as one literal word.
pub fn quote(text: &str) -> String {
    if is_plain(text) { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Whether `text` is a word that needs no quoting.
pub fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+./:,@%".contains(c))
}
