//! What wire types are made of. Each is declared once, with its protobuf field numbers, and serves both encodings.
//!
//! ```
//! use k8s_objects::message;
//! use k8s_objects::wire::{self, Metadata, Text};
//!
//! message! {
//!     struct Pod<'a> {
//!         metadata: Metadata<'a> = 1,
//!         spec: PodSpec<'a> = 2,
//!     }
//!
//!     struct PodSpec<'a> {
//!         service_account_name: Text<'a> = 8,
//!     }
//! }
//!
//! let pod: Pod<'_> = wire::from_json(br#"{"metadata": null, "spec": {"serviceAccountName": "web"}}"#)?;
//! assert_eq!(&*pod.spec.service_account_name, "web");
//! # Ok::<(), k8s_objects::Error>(())
//! ```
//!
//! A field is a `bool`, `i32`, `i64`, [`Text`], `Name`, `Quantity`, `Timestamp` or message, or an `Option`, `Vec` or
//! [`Map`] of one. The lifetime must be called `'a`, and the declaring crate must depend on `serde`.

pub mod protobuf;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use core_types::{Labels, Name};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::Error;
pub use crate::meta::Metadata;

/// Declares a JSON object as Kubernetes reads one: absent and null fields are empty, and unknown ones are skipped.
#[macro_export]
macro_rules! record {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident $(<$life:lifetime>)? { $($fields:tt)* })*) => {
        $($crate::record!(@one $(#[$meta])* $vis $name $($life)? { $($fields)* });)*
    };
    (@one $(#[$meta:meta])* $vis:vis $name:ident $life:lifetime { $($fields:tt)* }) => {
        $crate::record!(@define $(#[$meta])* #[serde(bound(deserialize = "'de: 'a"))] $vis $name <$life> { $($fields)* });
    };
    (@one $(#[$meta:meta])* $vis:vis $name:ident { $($fields:tt)* }) => {
        $crate::record!(@define $(#[$meta])* $vis $name { $($fields)* });
    };
    (@define $(#[$meta:meta])* $vis:vis $name:ident $(<$life:lifetime>)? {
        $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
    }) => {
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "an object")]
        $(#[$meta])*
        $vis struct $name $(<$life>)? {
            $($(#[$field_meta])* #[serde(deserialize_with = "k8s_objects::wire::nullable")] $vis $field: $type,)*
        }
    };
}

/// Declares a [`record!`] that is also a protobuf message. A field without a number is read from JSON only.
#[macro_export]
macro_rules! message {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident $(<$life:lifetime>)? {
        $($(#[$field_meta:meta])* $field:ident: $type:ty $(= $number:literal)?,)*
    })*) => {$(
        $crate::record!($(#[$meta])* $vis struct $name $(<$life>)? { $($(#[$field_meta])* $field: $type,)* });
        $crate::numbered!($name $(<$life>)? { $($($field = $number,)?)* });
    )*};
}

/// Gives the fields of a struct their protobuf numbers.
#[macro_export]
macro_rules! numbered {
    ($type:ty { $($field:ident = $number:literal,)* }) => {
        impl<'a> $crate::wire::protobuf::Message<'a> for $type {
            #[inline]
            fn merge_field(
                &mut self,
                number: u64,
                value: $crate::wire::protobuf::Value<'a>,
            ) -> Result<(), $crate::wire::protobuf::Malformed> {
                match number {
                    $($number => $crate::wire::protobuf::Field::merge(&mut self.$field, value),)*
                    _ => Ok(()),
                }
            }

            fn write_fields(&self, out: &mut Vec<u8>) {
                $($crate::wire::protobuf::Field::write_if_set(&self.$field, $number, out);)*
            }
        }
    };
}

/// Reads null as the default.
pub fn nullable<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Reads JSON. A fault is named by its path, which still means something when the JSON was made from YAML.
pub fn from_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path is slow, so it takes a second pass.
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json)) {
            Err(tracked) if error.is_data() => {
                let (cause, position) =
                    (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
                Error::new(format!("{}: {}", tracked.path(), cause.trim_end_matches(&position)))
            }
            _ => Error::new(error.to_string()),
        }
    })
}

/// A string that the model may not keep, and that is therefore borrowed from the input where possible.
#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text))
    }
}

impl From<Text<'_>> for Name {
    fn from(text: Text<'_>) -> Self {
        (*text).into()
    }
}

impl<'a> From<Text<'a>> for Cow<'a, str> {
    fn from(text: Text<'a>) -> Self {
        text.0
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

/// Kubernetes writes an absent name as an empty one.
pub(crate) fn non_empty(text: &str) -> Option<Name> {
    (!text.is_empty()).then(|| text.into())
}

/// A map with string keys, in the order of the input. These are too small to be worth hashing.
#[derive(Clone, Default)]
pub struct Map<'a, V = Text<'a>>(pub Vec<(Text<'a>, V)>);

impl<V> Map<'_, V> {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.iter().rfind(|(other, _)| *other == key).map(|(_, value)| value)
    }

    /// Keys and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Map<'_> {
    /// The text of `key`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(Deref::deref)
    }

    /// A copy of every entry.
    pub fn to_labels(&self) -> Labels {
        self.labels_where(|_| true)
    }

    /// A copy of the entries whose keys pass `keep`.
    pub fn labels_where(&self, keep: impl Fn(&str) -> bool) -> Labels {
        self.iter().filter(|(key, _)| keep(key)).map(|(key, value)| (key, &**value)).collect()
    }
}

impl<'a> FromIterator<(&'a Name, &'a Name)> for Map<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a Name, &'a Name)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.as_str().into(), value.as_str().into())).collect())
    }
}

impl<'de: 'a, 'a, V: Default + Deserialize<'de>> Deserialize<'de> for Map<'a, V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Entries(PhantomData))
    }
}

struct Entries<'a, V>(PhantomData<Map<'a, V>>);

impl<'de: 'a, 'a, V: Default + Deserialize<'de>> Visitor<'de> for Entries<'a, V> {
    type Value = Map<'a, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = input.next_entry::<_, Option<V>>()? {
            entries.push((key, value.unwrap_or_default()));
        }
        Ok(Map(entries))
    }
}

/// An object of which only the presence matters.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
pub struct Present {}
