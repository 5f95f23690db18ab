//! Selectors of labels and of nodes.

use core_types::{Labels, Name, Operator, Requirement, Selector};
use serde::{Deserialize, Deserializer};

use crate::Error;
use crate::wire::Map;

message! {
    pub(crate) struct Matcher<'a> {
        match_labels: Map<'a> = 1,
        match_expressions: Vec<SelectorRequirement> = 2,
    }

    /// An entry of `matchExpressions`.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct SelectorRequirement {
        /// The label.
        key: Name = 1,
        /// Such as `In` or `Exists`.
        operator: Name = 2,
        /// What the operator compares with.
        values: Vec<Name> = 3,
    }

    pub(crate) struct NodeSelector {
        node_selector_terms: Vec<NodeSelectorTerm> = 1,
    }

    pub(crate) struct NodeSelectorTerm {
        match_expressions: Vec<SelectorRequirement> = 1,
        match_fields: Vec<SelectorRequirement> = 2,
    }
}

/// A `LabelSelector`, as written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector {
    /// Labels that must have these values.
    pub match_labels: Labels,
    /// Further requirements.
    pub match_expressions: Vec<SelectorRequirement>,
}

impl LabelSelector {
    /// What it means. One without requirements matches everything.
    pub fn to_selector(&self) -> Result<Selector, Error> {
        let equal = self.match_labels.iter().map(|(key, value)| Ok(Requirement::equals(key, value)));
        equal.chain(self.match_expressions.iter().map(SelectorRequirement::to_model)).collect()
    }
}

impl From<&Matcher<'_>> for LabelSelector {
    fn from(matcher: &Matcher<'_>) -> Self {
        Self { match_labels: matcher.match_labels.to_labels(), match_expressions: matcher.match_expressions.clone() }
    }
}

impl<'de> Deserialize<'de> for LabelSelector {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Matcher::deserialize(input).map(|matcher| Self::from(&matcher))
    }
}

impl Matcher<'_> {
    pub(crate) fn to_model(&self) -> Result<Selector, Error> {
        LabelSelector::from(self).to_selector()
    }

    /// For the usual field, which selects nothing when it is absent.
    pub(crate) fn or_nothing(matcher: Option<&Self>) -> Result<Selector, Error> {
        matcher.map_or_else(|| Ok(Selector::nothing()), Self::to_model)
    }

    /// The inverse of [`or_nothing`](Self::or_nothing).
    pub(crate) fn from_model(selector: &Selector) -> Option<Self> {
        (*selector != Selector::nothing()).then(|| Self { match_expressions: expressions(selector), ..Self::default() })
    }
}

impl SelectorRequirement {
    pub(crate) fn new(key: &str, operator: &str, value: &str) -> Self {
        Self { key: key.into(), operator: operator.into(), values: vec![value.into()] }
    }

    fn to_model(&self) -> Result<Requirement, Error> {
        let Self { key, operator, values } = self;
        let bound = || {
            let number = if let [value] = &values[..] { value.parse().ok() } else { None };
            number.ok_or_else(|| Error::new(format!("the operator {operator} on {key:?} needs one integer")))
        };
        let operator = match operator.as_str() {
            "In" => Operator::In(values.clone()),
            "NotIn" => Operator::NotIn(values.clone()),
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" => Operator::Gt(bound()?),
            "Lt" => Operator::Lt(bound()?),
            other => return Err(Error::unknown("selector operator", other)),
        };
        Ok(Requirement { key: key.clone(), operator })
    }
}

fn expressions(selector: &Selector) -> Vec<SelectorRequirement> {
    let expression = |Requirement { key, operator }: &Requirement| {
        let (operator, values) = match operator {
            Operator::In(values) => ("In", values.clone()),
            Operator::NotIn(values) => ("NotIn", values.clone()),
            Operator::Exists => ("Exists", Vec::new()),
            Operator::DoesNotExist => ("DoesNotExist", Vec::new()),
            Operator::Gt(bound) => ("Gt", vec![bound.to_string().into()]),
            Operator::Lt(bound) => ("Lt", vec![bound.to_string().into()]),
        };
        SelectorRequirement { key: key.clone(), operator: operator.into(), values }
    };
    selector.requirements().iter().map(expression).collect()
}

impl NodeSelectorTerm {
    pub(crate) const NAME_FIELD: &str = "metadata.name";

    pub(crate) fn to_model(&self) -> Result<core_types::NodeSelectorTerm, Error> {
        if let Some(field) = self.match_fields.iter().find(|field| field.key != Self::NAME_FIELD) {
            return Err(Error::unknown("node field", &field.key));
        }
        let all =
            |list: &[SelectorRequirement]| list.iter().map(SelectorRequirement::to_model).collect::<Result<_, _>>();
        Ok(core_types::NodeSelectorTerm { labels: all(&self.match_expressions)?, name: all(&self.match_fields)? })
    }

    /// The node that it names, if it tests no field but for that.
    pub(crate) fn only_node(&self) -> Option<&Name> {
        let [SelectorRequirement { key, operator, values }] = &self.match_fields[..] else { return None };
        let [name] = &values[..] else { return None };
        (key == Self::NAME_FIELD && operator == "In").then_some(name)
    }
}

impl NodeSelector {
    pub(crate) fn to_model(&self) -> Result<core_types::NodeSelector, Error> {
        let terms = self.node_selector_terms.iter().map(NodeSelectorTerm::to_model);
        Ok(core_types::NodeSelector { terms: terms.collect::<Result<_, _>>()? })
    }

    pub(crate) fn from_model(selector: &core_types::NodeSelector) -> Self {
        let term = |term: &core_types::NodeSelectorTerm| NodeSelectorTerm {
            match_expressions: expressions(&term.labels),
            match_fields: expressions(&term.name),
        };
        Self { node_selector_terms: selector.terms.iter().map(term).collect() }
    }
}
