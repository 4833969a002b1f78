//! The values of `monitor`'s options.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

const MAX_TEXT_BYTES: usize = 253;

/// A port alone is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    match text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => (text.to_socket_addrs().ok().and_then(|mut all| all.next()))
            .ok_or("give a port, or an address and a port, as in 9479 or 0.0.0.0:9479"),
    }
}

pub fn period(text: &str) -> Result<Duration, &'static str> {
    let units = [("", 1.0), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
    let seconds = in_units(text, &units).filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give 0.1 seconds to an hour, as in 60 or 5m")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase();
    let text = text.strip_suffix("ib").or(text.strip_suffix('b')).unwrap_or(&text);
    let units = [("", 0), ("k", 1), ("m", 2), ("g", 3), ("t", 4)];
    let bytes = in_units(text, &units.map(|(unit, power)| (unit, 1024f64.powi(power))));
    bytes
        .filter(|&bytes| bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or("give a size, as in 500M or 2G")
}

fn in_units(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    Some(number.trim().parse::<f64>().ok()? * factor)
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("give NAME=VALUE, as in release=1.4")?;
    let name = name.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        return Err("a name has only letters, digits, `_`, `.` and `-`");
    }
    if name.len().max(value.len()) > MAX_TEXT_BYTES {
        return Err("a name and a value may each have 253 bytes");
    }
    Ok((name.into(), value.trim().into()))
}

pub fn host(text: &str) -> Result<String, &'static str> {
    // It is a part of each file's name.
    let text = Some(text.trim()).filter(|text| (1..=200).contains(&text.len()));
    text.map(String::from).ok_or("give a name of 1 to 200 bytes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        for text in ["1.5G", "1536 MiB", " 1.5gb ", "1610612736"] {
            assert_eq!(size(text), Ok(3 << 29), "{text}");
        }
        for text in ["300", "300s", "5m", "5 MIN"] {
            assert_eq!(period(text), Ok(Duration::from_secs(300)), "{text}");
        }
        for text in ["80", ":80", "127.0.0.1:80"] {
            assert_eq!(address(text), Ok(([127, 0, 0, 1], 80).into()), "{text}");
        }
        for text in ["", "0", "-1", "nan", "inf", "5ms", "1,5"] {
            assert!(size(text).is_err() && period(text).is_err(), "{text}");
        }
    }
}
