//! Quoting for POSIX shells.

/// One word that a shell reads back as `text`.
pub fn quote(text: &str) -> String {
    if is_plain(text) { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+./:,@%".contains(c))
}
