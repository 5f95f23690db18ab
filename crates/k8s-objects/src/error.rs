use core_types::Name;

/// Why an object could not be read. It quotes only fields that the model holds, so never an environment value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    pub(crate) fn unknown(what: &str, value: &str) -> Self {
        Self(format!("unknown {what} {value:?}"))
    }

    /// As the model records it on the object.
    pub(crate) fn reason(&self) -> Name {
        format!("unreadable: {self}").into()
    }
}
