use serde::{Deserialize, Serialize};

use crate::Name;

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TaintEffect {
    /// They are not scheduled there.
    NoSchedule,
    /// They are scheduled there last.
    PreferNoSchedule,
    /// They are not scheduled there, and leave if running.
    NoExecute,
}

/// A mark on a node that keeps pods away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Taint {
    /// What tolerations name.
    pub key: Name,
    /// Often empty.
    #[serde(default)]
    pub value: Name,
    /// What it does.
    pub effect: TaintEffect,
}

impl Taint {
    /// The taint `key=value:effect`.
    pub fn new(key: impl Into<Name>, value: impl Into<Name>, effect: TaintEffect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    /// Whether it forbids scheduling, and does not merely discourage it.
    pub fn repels(&self) -> bool {
        self.effect != TaintEffect::PreferNoSchedule
    }
}

/// The taint values that a toleration covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ValueMatch {
    /// The operator `Exists`.
    Any,
    /// The operator `Equal`.
    Equal(Name),
}

/// Lets a pod onto nodes with matching taints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Toleration {
    /// Empty for any key.
    pub key: Name,
    /// The values covered.
    pub value: ValueMatch,
    /// Absent for any effect.
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    /// Tolerates every taint with this key.
    pub fn of_key(key: impl Into<Name>) -> Self {
        Self { key: key.into(), value: ValueMatch::Any, effect: None }
    }

    /// Whether it covers `taint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match &self.value {
                ValueMatch::Any => true,
                ValueMatch::Equal(value) => *value == taint.value,
            }
    }
}
