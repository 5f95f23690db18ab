use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Labelled, Labels, Name};

/// How a [`Requirement`] tests one label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operator {
    /// Present, with one of these values.
    In(Vec<Name>),
    /// Absent, or with none of these values.
    NotIn(Vec<Name>),
    /// Present.
    Exists,
    /// Absent.
    DoesNotExist,
    /// An integer above this.
    Gt(i64),
    /// An integer below this.
    Lt(i64),
}

/// A test of one label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirement {
    /// The label.
    pub key: Name,
    /// The test.
    pub operator: Operator,
}

impl Requirement {
    /// Requires `key` to be `value`.
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), operator: Operator::In(vec![value.into()]) }
    }

    /// Whether a label with this value, or its absence, passes.
    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.operator {
            Operator::In(values) => value.is_some_and(|value| values.contains(value)),
            Operator::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt(bound) => number().is_some_and(|number| number > *bound),
            Operator::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// Requirements that must all hold. The default has none, and so matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Selector(Vec<Requirement>);

impl Selector {
    /// Matches nothing, as an absent selector does in Kubernetes.
    pub fn nothing() -> Self {
        Self(vec![Requirement { key: Name::default(), operator: Operator::In(Vec::new()) }])
    }

    /// The requirements, sorted so that equal selectors compare equal.
    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// Whether it has no requirement.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every requirement holds.
    pub fn matches(&self, subject: &(impl Labelled + ?Sized)) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(subject.label(&requirement.key)))
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.sort();
        requirements.dedup();
        Self(requirements)
    }
}

/// Requires each of the labels, as `matchLabels` does.
impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect()
    }
}

/// A part of a selector's text that is not a requirement.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a label requirement such as `app=web`, `tier in (a,b)` or `!spot`")]
pub struct SelectorError(String);

/// Reads the syntax of `kubectl --selector`.
impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let separates = |c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        };
        text.split(separates).map(|part| requirement(part.trim()).ok_or_else(|| SelectorError(part.into()))).collect()
    }
}

fn is_label_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn value(text: &str) -> Option<Name> {
    let text = text.trim();
    text.chars().all(is_label_char).then(|| text.into())
}

fn value_set(text: &str) -> Option<Vec<Name>> {
    text.trim_start().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect()
}

fn requirement(text: &str) -> Option<Requirement> {
    let (negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim_start()));
    let (key, test) = text.split_at(text.find(|c| !is_label_char(c) && c != '/').unwrap_or(text.len()));
    let test = test.trim_start();
    if key.is_empty() || (negated && !test.is_empty()) {
        return None;
    }
    let operator = if test.is_empty() {
        if negated { Operator::DoesNotExist } else { Operator::Exists }
    } else if let Some(rest) = test.strip_prefix("==").or_else(|| test.strip_prefix('=')) {
        Operator::In(vec![value(rest)?])
    } else if let Some(rest) = test.strip_prefix("!=") {
        Operator::NotIn(vec![value(rest)?])
    } else if let Some(rest) = test.strip_prefix('>') {
        Operator::Gt(rest.trim().parse().ok()?)
    } else if let Some(rest) = test.strip_prefix('<') {
        Operator::Lt(rest.trim().parse().ok()?)
    } else if let Some(rest) = test.strip_prefix("notin") {
        Operator::NotIn(value_set(rest)?)
    } else {
        Operator::In(value_set(test.strip_prefix("in")?)?)
    };
    Some(Requirement { key: key.into(), operator })
}
