//! Taints and tolerations.

use core_types::{TaintEffect, ValueMatch};

use crate::Error;
use crate::wire::Text;

message! {
    pub(crate) struct Taint<'a> {
        key: Text<'a> = 1,
        value: Text<'a> = 2,
        effect: Text<'a> = 3,
    }

    pub(crate) struct Toleration<'a> {
        key: Text<'a> = 1,
        operator: Text<'a> = 2,
        value: Text<'a> = 3,
        effect: Text<'a> = 4,
    }
}

fn effect_name(effect: TaintEffect) -> &'static str {
    match effect {
        TaintEffect::NoSchedule => "NoSchedule",
        TaintEffect::PreferNoSchedule => "PreferNoSchedule",
        TaintEffect::NoExecute => "NoExecute",
    }
}

/// Reads a taint's effect, such as `NoSchedule`.
pub fn parse_taint_effect(name: &str) -> Result<TaintEffect, Error> {
    [TaintEffect::NoExecute, TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule]
        .into_iter()
        .find(|effect| effect_name(*effect) == name)
        .ok_or_else(|| Error::unknown("taint effect", name))
}

impl<'a> Taint<'a> {
    pub(crate) fn to_model(&self) -> Result<core_types::Taint, Error> {
        Ok(core_types::Taint::new(&*self.key, &*self.value, parse_taint_effect(&self.effect)?))
    }

    pub(crate) fn from_model(core_types::Taint { key, value, effect }: &'a core_types::Taint) -> Self {
        Self { key: key.as_str().into(), value: value.as_str().into(), effect: effect_name(*effect).into() }
    }
}

impl<'a> Toleration<'a> {
    pub(crate) fn to_model(&self) -> Result<core_types::Toleration, Error> {
        let value = match &*self.operator {
            "Exists" => ValueMatch::Any,
            "" | "Equal" => ValueMatch::Equal((*self.value).into()),
            other => return Err(Error::unknown("toleration operator", other)),
        };
        let effect = (!self.effect.is_empty()).then(|| parse_taint_effect(&self.effect)).transpose()?;
        Ok(core_types::Toleration { key: (*self.key).into(), value, effect })
    }

    pub(crate) fn from_model(core_types::Toleration { key, value, effect }: &'a core_types::Toleration) -> Self {
        let (operator, value) = match value {
            ValueMatch::Any => ("Exists", ""),
            ValueMatch::Equal(value) => ("Equal", value.as_str()),
        };
        let effect = effect.map_or("", effect_name).into();
        Self { key: key.as_str().into(), operator: operator.into(), value: value.into(), effect }
    }
}
