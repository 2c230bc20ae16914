//! Names the first few of many things in a message.

use std::fmt::Display;

/// Joins up to `limit` items with commas, and counts the rest, as in `a, b and 3 more`.
pub fn list_first(limit: usize, items: impl ExactSizeIterator<Item: Display>) -> String {
    let omitted = items.len().saturating_sub(limit);
    let listed = Vec::from_iter(items.take(limit).map(|item| item.to_string())).join(", ");
    if omitted == 0 { listed } else { format!("{listed} and {omitted} more") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_items_beyond_the_limit_are_counted() {
        assert_eq!([0, 2, 5].map(|count| list_first(2, 0..count)), ["", "0, 1", "0, 1 and 3 more"]);
    }
}
