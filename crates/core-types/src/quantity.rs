use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANO: i128 = 1_000_000_000;
const NANO_PER_MILLI: i128 = 1_000_000;
const MAX_TEXT_BYTES: usize = 256;
/// For the powers of 1,000 from -3 up.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// For the powers of 1,024 from 0 up.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// How a [`Quantity`] is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    /// `1500m`, `2G`
    #[default]
    Decimal,
    /// `512Mi`
    Binary,
    /// `12e6`
    Exponent,
}

/// A Kubernetes quantity such as `100m` or `1.5Gi`, rounded as the API server rounds it.
///
/// Quantities compare by amount, whatever their notation, and display in Kubernetes' canonical spelling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

impl Quantity {
    /// An amount in thousandths, such as millicores.
    pub fn from_milli(milli: i64) -> Self {
        Self { nanos: i128::from(milli) * NANO_PER_MILLI, notation: Notation::Decimal }
    }

    /// An amount in whole units, such as bytes.
    pub fn from_units(units: i64, notation: Notation) -> Self {
        Self { nanos: i128::from(units) * NANO, notation }
    }

    /// The exact amount, in billionths.
    pub fn nanos(self) -> i128 {
        self.nanos
    }

    /// Thousandths, rounded away from zero, if they fit.
    pub fn checked_milli(self) -> Option<i64> {
        self.in_steps_of(NANO_PER_MILLI)
    }

    /// Whole units, rounded away from zero, if they fit.
    pub fn checked_units(self) -> Option<i64> {
        self.in_steps_of(NANO)
    }

    /// Thousandths, rounded away from zero, saturating.
    pub fn milli(self) -> i64 {
        self.checked_milli().unwrap_or_else(|| self.saturated())
    }

    /// Whole units, rounded away from zero, saturating.
    pub fn units(self) -> i64 {
        self.checked_units().unwrap_or_else(|| self.saturated())
    }

    fn in_steps_of(self, step: i128) -> Option<i64> {
        (self.nanos / step + (self.nanos % step).signum()).try_into().ok()
    }

    fn saturated(self) -> i64 {
        if self.nanos < 0 { i64::MIN } else { i64::MAX }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

/// Text that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 100m, 2 or 1.5Gi")]
pub struct QuantityError(String);

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text).ok_or_else(|| QuantityError(text.chars().take(MAX_TEXT_BYTES).collect()))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Splits `12.5rest` into `12`, `5` and `rest`.
pub(crate) fn split_decimal(text: &str) -> (&str, &str, &str) {
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    (whole, fraction, rest)
}

fn parse(text: &str) -> Option<Quantity> {
    if text.is_empty() || text.len() > MAX_TEXT_BYTES {
        return None;
    }
    let (whole, fraction, suffix) = split_decimal(text.strip_prefix(['+', '-']).unwrap_or(text));
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    let (notation, exponent, factor) = if let Some(index) = position(&DECIMAL_SUFFIXES) {
        (Notation::Decimal, index as i64 * 3 - 9, 1)
    } else if let Some(index) = position(&BINARY_SUFFIXES) {
        (Notation::Binary, 0, 1 << (10 * index))
    } else {
        (Notation::Exponent, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 1)
    };
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
    let mut nanos = scale(digits, factor, exponent + 9 - fraction.len() as i64);
    if notation == Notation::Binary {
        nanos = nanos.min(i128::from(i64::MAX) * NANO);
    }
    Some(Quantity { nanos: if text.starts_with('-') { -nanos } else { nanos }, notation })
}

/// `digits × factor × 10^exponent`, rounded up and saturating, exact for any number of digits.
fn scale(digits: impl DoubleEndedIterator<Item = u8>, factor: u64, mut exponent: i64) -> i128 {
    let mut digits = digits.rev();
    // The digits that fall below the point are multiplied out one by one; only their carry survives.
    let (mut carry, mut inexact) = (0_u64, false);
    while exponent < 0 {
        let digit = digits.next();
        if digit.is_none() && carry == 0 {
            break;
        }
        let product = u64::from(digit.unwrap_or(0)) * factor + carry;
        inexact |= !product.is_multiple_of(10);
        carry = product / 10;
        exponent += 1;
    }
    let whole = digits.rev().fold(0_i128, |sum, digit| sum.saturating_mul(10).saturating_add(digit.into()));
    let power = 10_i128.saturating_pow(exponent.clamp(0, 40) as u32);
    whole.saturating_mul(factor.into()).saturating_mul(power).saturating_add(i128::from(carry) + i128::from(inexact))
}

/// Divides by `base` while that is exact, at most `limit` times, and says how often.
fn reduce(mut amount: i128, base: i128, limit: usize) -> (i128, usize) {
    let mut steps = 0;
    while steps < limit && amount % base == 0 {
        amount /= base;
        steps += 1;
    }
    (amount, steps)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.notation {
            _ if self.nanos == 0 => f.write_str("0"),
            Notation::Binary if self.nanos % NANO == 0 && self.nanos.abs() >= 1024 * NANO => {
                let (amount, steps) = reduce(self.nanos / NANO, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{amount}{}", BINARY_SUFFIXES[steps])
            }
            Notation::Binary | Notation::Decimal => {
                let (amount, steps) = reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{amount}{}", DECIMAL_SUFFIXES[steps])
            }
            Notation::Exponent => match reduce(self.nanos, 1000, usize::MAX) {
                (amount, 3) => write!(f, "{amount}"),
                (amount, steps) => write!(f, "{amount}e{}", steps as i64 * 3 - 9),
            },
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Takes bare numbers too, as manifests often have them.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl de::Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 100m, 2 or 1.5Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}
