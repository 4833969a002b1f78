//! CPU lists, as sysfs and `-C` write them.

use perfmon_abi::extended::MAX_SCOPE_ENTRIES;

/// Reads a list such as `0-3,8` into sorted, distinct CPU numbers. Blank text is the empty list.
/// `None` if it is malformed, or names a CPU past 8191, the highest that Linux can have.
pub fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    if text.trim().is_empty() {
        return Some(Vec::new());
    }
    let number = |text: &str| text.trim().parse().ok().filter(|&n| n < MAX_SCOPE_ENTRIES as u32);
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some((number(first)?, number(last)?)).filter(|(first, last)| first <= last)
    };
    let mut ranges = text.split(',').map(range).collect::<Option<Vec<(u32, u32)>>>()?;
    ranges.sort_unstable();
    let mut cpus: Vec<u32> = Vec::new();
    for (first, last) in ranges {
        let unseen = cpus.last().map_or(0, |cpu| cpu + 1);
        cpus.extend(first.max(unseen)..=last);
    }
    Some(cpus)
}

/// Writes sorted CPU numbers as a list such as `0-3,8`.
pub fn format_cpu_list(cpus: &[u32]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_sorted_and_distinct() {
        assert_eq!(parse_cpu_list("6-7, 0-1,1,7\n"), Some(vec![0, 1, 6, 7]));
        assert_eq!(parse_cpu_list("\n"), Some(vec![]));
        assert_eq!(format_cpu_list(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
    }

    #[test]
    fn malformed_and_huge_lists_are_refused() {
        for text in ["3-1", "1,", "-1", "a", "1-2-3", "8192", "0-4294967295"] {
            assert_eq!(parse_cpu_list(text), None, "{text}");
        }
    }
}
