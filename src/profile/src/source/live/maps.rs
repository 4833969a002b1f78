//! The text of `/proc/PID/maps`. The `procfs` crate refuses it if a path is not UTF-8.

use crate::source::RunningMapping;
use perfmon::buffer::FileId;

/// The executable mappings.
pub(crate) fn parse(maps: &[u8]) -> impl Iterator<Item = RunningMapping> + '_ {
    all(maps).filter_map(|(is_executable, mapping)| is_executable.then_some(mapping))
}

/// The same, as they may have come about. A program can copy its code to anonymous memory in the same
/// place, for huge pages. So such memory that adjoins a file comes after the part that it would replace.
pub(super) fn parse_with_originals(maps: &[u8]) -> Vec<RunningMapping> {
    let is_anonymous =
        |it: &RunningMapping| it.path.is_empty() || it.path.starts_with(b"/anon_huge");
    let (all, mut found) = (Vec::from_iter(all(maps)), Vec::new());
    for (index, (_, mapping)) in all.iter().enumerate().filter(|(_, (is_code, _))| *is_code) {
        let &RunningMapping { start, length, .. } = mapping;
        let neighbours = all[index.saturating_sub(1)..].iter().take(3).filter(|(_, it)| {
            let adjoins = it.start + it.length == start || it.start == start + length;
            adjoins && is_anonymous(mapping) && it.path.starts_with(b"/") && !is_anonymous(it)
        });
        let original = neighbours.max_by_key(|(is_code, _)| is_code).and_then(|(_, file)| {
            let offset = file.offset.checked_add(start)?.checked_sub(file.start)?;
            Some(RunningMapping { start, length, offset, ..file.clone() })
        });
        found.extend(original.into_iter().chain([mapping.clone()]));
    }
    found
}

/// Every mapping, and whether it is executable.
fn all(maps: &[u8]) -> impl Iterator<Item = (bool, RunningMapping)> + '_ {
    maps.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let is_executable = text()?.contains('x');
        let offset = hex(text()?)?;
        let (major, minor) = text()?.split_once(':')?;
        let (major, minor) = (hex(major)? as u32, hex(minor)? as u32);
        let file = FileId::Inode { major, minor, inode: text()?.parse().ok()? };
        let (start, path) = (hex(start)?, fields.next().unwrap_or_default().trim_ascii_start());
        let length = hex(end)?.checked_sub(start)?;
        Some((is_executable, RunningMapping { start, length, offset, file, path: path.into() }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_executable_mappings_are_read_and_paths_keep_their_spaces() {
        let maps = b"1000-2000 r--p 00000000 fe:01 77     /a b\n\
                     2000-5000 r-xp 00001000 fe:01 77     /a b\xff (deleted)\n\
                     7000-8000 rwxp 00000000 00:00 0 \n";
        let file = FileId::Inode { major: 0xfe, minor: 1, inode: 77 };
        let path = b"/a b\xff (deleted)".into();
        let found: Vec<_> = parse(maps).collect();
        assert_eq!(
            found[0],
            RunningMapping { start: 0x2000, length: 0x3000, offset: 0x1000, file, path }
        );
        assert_eq!((found.len(), found[1].start, &found[1].path[..]), (2, 0x7000, &b""[..]));
    }
}
