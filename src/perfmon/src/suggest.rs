//! What someone may have meant to type.

/// The name that shares most of its letter pairs with `typed`, if any shares half of them. That
/// finds shortened and reordered names, such as `llc_miss`, as well as slips of the finger.
pub fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = String::from_iter(typed.trim().chars().take(80)).to_ascii_lowercase();
    let scored = names.into_iter().map(|name| (strsim::sorensen_dice(&typed, name), name));
    scored
        .filter(|&(share, _)| share >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// The fix for `typed`, which should have been one of a few `names`.
pub fn choices(typed: &str, names: &[&str]) -> String {
    match closest(typed, names.iter().copied()) {
        Some(name) => format!("did you mean \"{name}\"?"),
        None => format!("use one of {}", names.join(", ")),
    }
}
