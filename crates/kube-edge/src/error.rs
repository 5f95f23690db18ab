//! How a request can fail.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// What a request does, in the words of Kubernetes' roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the verb of the same name")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    /// The verb as a role spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }

    pub(crate) fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The API server's account of a refusal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The HTTP status code.
    pub code: u16,
    /// The explanation, for people.
    pub message: String,
    /// The `reason` of each detailed cause, such as `DisruptionBudget`. Only JSON answers fill it.
    #[serde(rename = "details", deserialize_with = "cause_reasons")]
    pub causes: Vec<String>,
    /// How long the server asked to be left alone.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

fn cause_reasons<'de, D: Deserializer<'de>>(details: D) -> Result<Vec<String>, D::Error> {
    let details = Value::deserialize(details)?;
    let causes = details["causes"].as_array().into_iter().flatten();
    Ok(causes.filter_map(|cause| cause["reason"].as_str().map(str::to_owned)).collect())
}

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The server said no.
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Refused(Status),
    /// No answer came in time. A write may still have happened.
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
    /// The connection failed. A write may still have happened.
    #[error("{0}")]
    Transport(String),
    /// The answer could not be understood.
    #[error("unreadable answer: {0}")]
    Malformed(String),
    /// The request was never sent.
    #[error("not sent: {0}")]
    Withheld(String),
}

impl Failure {
    /// Connection errors keep their useful part at the end of a chain of causes.
    pub(crate) fn transport(error: &(dyn Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self::Transport(root.to_string())
    }

    pub(crate) fn malformed(error: impl fmt::Display) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// A failed request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {verb} {target}: {failure}", if self.is_forbidden() { "no permission to" } else { "cannot" })]
pub struct ApiError {
    /// What was tried.
    pub verb: Verb,
    /// The resource, and the object if there was one.
    pub target: String,
    /// What went wrong.
    pub failure: Failure,
}

impl ApiError {
    pub(crate) fn new(verb: Verb, target: impl fmt::Display, failure: Failure) -> Self {
        Self { verb, target: target.to_string(), failure }
    }

    /// The server's refusal, if it answered with one.
    pub fn status(&self) -> Option<&Status> {
        match &self.failure {
            Failure::Refused(status) => Some(status),
            _ => None,
        }
    }

    /// The HTTP status code of a refusal.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// A permission is missing, or an admission rule objects.
    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// The object, or its whole kind, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The object changed since it was read, or exists already.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The server is overloaded or, for an eviction, a disruption budget is spent.
    pub fn is_too_many_requests(&self) -> bool {
        self.code() == Some(429)
    }
}
