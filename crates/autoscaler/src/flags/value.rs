//! The types that a flag can hold, read as Go reads them.

use std::{num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use core_types::Quantity;

/// What clap asks of a parsed value.
pub(crate) trait Value: Clone + Send + Sync + 'static {}

impl<T: Clone + Send + Sync + 'static> Value for T {}

/// One way to write a `T`. The fields mean what [`FlagValue`]'s items do.
pub(crate) struct Spelling<T> {
    pub(crate) placeholder: &'static str,
    pub(crate) parse: fn(&str) -> Result<T, String>,
    pub(crate) show: fn(&T) -> String,
}

/// The name of a namespace, a Lease or a ConfigMap.
pub(crate) const OBJECT_NAME: Spelling<String> = Spelling {
    placeholder: "NAME",
    parse: |text| {
        let is_label =
            |part: &str| !part.is_empty() && part.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let name = Some(text.to_owned()).filter(|text| text.len() <= 253 && text.split('.').all(is_label));
        name.ok_or("expected a name of lower-case letters, digits, dashes and dots".into())
    },
    show: String::clone,
};

/// A type that a flag can hold, and the usual way to write it.
pub(crate) trait FlagValue: Value {
    /// What stands for the value in `--help`.
    const PLACEHOLDER: &'static str;

    /// Reads the value, or says what was expected. Usable as a clap `value_parser`.
    fn parse(text: &str) -> Result<Self, String>;

    /// The text that `parse` turns back into this value.
    fn show(&self) -> String;
}

impl FlagValue for bool {
    const PLACEHOLDER: &'static str = "BOOL";

    fn parse(text: &str) -> Result<Self, String> {
        core_types::parse_bool(text).ok_or_else(|| "expected true or false".into())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// Reads an integer with an optional sign, a `0x`, `0o`, `0b` or `0` prefix, and underscores between digits.
pub(super) fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned.as_str()),
    };
    if unsigned.split('_').any(str::is_empty) || digits.contains(['+', '-']) {
        return None;
    }
    let magnitude = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

macro_rules! integers {
    ($($kind:ty),*) => {$(
        impl FlagValue for $kind {
            const PLACEHOLDER: &'static str = "INT";

            fn parse(text: &str) -> Result<Self, String> {
                let value = integer(text).and_then(|value| value.try_into().ok());
                value.ok_or_else(|| format!("expected an integer from {} to {}", Self::MIN, Self::MAX))
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

integers!(i32, i64, u16, u32, u64, usize);

impl FlagValue for NonZeroU32 {
    const PLACEHOLDER: &'static str = u32::PLACEHOLDER;

    fn parse(text: &str) -> Result<Self, String> {
        u32::parse(text).ok().and_then(Self::new).ok_or_else(|| "expected an integer of at least 1".into())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

macro_rules! floats {
    ($($kind:ty),*) => {$(
        impl FlagValue for $kind {
            const PLACEHOLDER: &'static str = "NUMBER";

            fn parse(text: &str) -> Result<Self, String> {
                text.parse().ok().filter(|value: &Self| value.is_finite()).ok_or_else(|| "expected a number".into())
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

floats!(f32, f64);

macro_rules! texts {
    ($($kind:ty),*) => {$(
        impl FlagValue for $kind {
            const PLACEHOLDER: &'static str = "TEXT";

            fn parse(text: &str) -> Result<Self, String> {
                Ok(text.into())
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

texts!(String, Arc<str>, core_types::Name);

impl FlagValue for PathBuf {
    const PLACEHOLDER: &'static str = "PATH";

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }

    fn show(&self) -> String {
        self.display().to_string()
    }
}

impl FlagValue for Duration {
    const PLACEHOLDER: &'static str = "DURATION";

    fn parse(text: &str) -> Result<Self, String> {
        core_types::parse_duration(text).map_err(|error| error.to_string())
    }

    fn show(&self) -> String {
        core_types::format_duration(*self)
    }
}

impl FlagValue for Quantity {
    const PLACEHOLDER: &'static str = "QUANTITY";

    fn parse(text: &str) -> Result<Self, String> {
        text.parse::<Self>().map_err(|error| error.to_string())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// An empty value means "not set", as it does for Go's string flags.
impl<T: FlagValue> FlagValue for Option<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;

    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }

    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }
}
