use std::time::Duration;

use crate::quantity::split_decimal;

const SECOND: u128 = 1_000_000_000;
const UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// Text that is not a usable duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    /// Not in Go's syntax, or beyond its range of about 292 years.
    #[error("{0:?} is not a duration such as 90s, 1.5m or 1h30m (the largest unit is h)")]
    Invalid(String),
    /// Valid in Go, but below zero.
    #[error("the duration {0:?} is negative")]
    Negative(String),
}

/// Reads a duration in Go's syntax, such as `1h30m` or `1.5s`.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let nanos = magnitude(text.strip_prefix(['+', '-']).unwrap_or(text))
        .and_then(|nanos| i64::try_from(nanos).ok())
        .ok_or_else(|| DurationError::Invalid(text.into()))?;
    if nanos > 0 && text.starts_with('-') {
        return Err(DurationError::Negative(text.into()));
    }
    Ok(Duration::from_nanos(nanos.unsigned_abs()))
}

fn magnitude(mut text: &str) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let mut total = 0_u128;
    loop {
        let (whole, fraction, rest) = split_decimal(text);
        let (unit, rest) = rest.split_at(rest.find(|c: char| c == '.' || c.is_ascii_digit()).unwrap_or(rest.len()));
        let (_, unit) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let whole: u64 = if whole.is_empty() && !fraction.is_empty() { 0 } else { whole.parse().ok()? };
        let fraction = fraction.bytes().rfold(0, |sum, digit| (sum + u128::from(digit - b'0') * unit) / 10);
        total = total.checked_add(u128::from(whole) * unit + fraction)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

/// Writes a duration as Go does, such as `10m0s` or `1.5ms`.
pub fn format_duration(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let (minutes, seconds) = (nanos / (60 * SECOND), nanos % (60 * SECOND));
    match nanos {
        0 => "0s".into(),
        1..1_000 => format!("{nanos}ns"),
        1_000..1_000_000 => format!("{}µs", decimal(nanos, 3)),
        1_000_000..SECOND => format!("{}ms", decimal(nanos, 6)),
        _ if minutes == 0 => format!("{}s", decimal(seconds, 9)),
        _ if minutes < 60 => format!("{minutes}m{}s", decimal(seconds, 9)),
        _ => format!("{}h{}m{}s", minutes / 60, minutes % 60, decimal(seconds, 9)),
    }
}

fn decimal(amount: u128, places: u32) -> String {
    let unit = 10_u128.pow(places);
    let text = format!("{}.{:0width$}", amount / unit, amount % unit, width = places as usize);
    text.trim_end_matches('0').trim_end_matches('.').into()
}
