//! What a mistyped name may have meant.

/// Longer than any vendor's name. Comparing two names costs the product of their lengths.
const LONGEST_COMPARED: usize = 128;
/// The share of letter pairs at which a shortened or reordered name, such as `llc_miss`, matches.
const SHARED_PAIRS: f64 = 0.6;

/// The candidate nearest to `typed`: one that a few slips of the finger explain, else one that
/// `typed` begins, else one that shares most of its letter pairs. Case, `-` and `_` are ignored.
pub fn nearest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    if typed.len() > LONGEST_COMPARED {
        return None;
    }
    let fold = |name: &str| name.trim().to_ascii_lowercase().replace('_', "-");
    let typed = fold(typed);
    let allowed = (typed.len() / 3).clamp(1, 4);
    let distance = |name: &str| {
        let slips = (name.len().abs_diff(typed.len()) <= allowed)
            .then(|| strsim::osa_distance(&typed, name))
            .filter(|&slips| slips <= allowed);
        if let Some(slips) = slips {
            return Some((0, slips));
        }
        if typed.len() >= 4 && name.starts_with(&typed) {
            return Some((1, name.len()));
        }
        let shared = strsim::sorensen_dice(&typed, name);
        (shared >= SHARED_PAIRS).then_some((2, ((1.0 - shared) * 1000.0) as usize))
    };
    let scored = candidates.into_iter().filter_map(|it| Some((distance(&fold(it.as_ref()))?, it)));
    scored.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}

/// The fix for `typed`, which should have been one of a few `names`.
pub fn choices(typed: &str, names: &[&str]) -> String {
    match nearest(typed, names) {
        Some(name) => format!("did you mean \"{name}\"?"),
        None => format!("use one of {}", names.join(", ")),
    }
}
