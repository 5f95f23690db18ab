use std::collections::BTreeSet;
use std::str::FromStr;

use core_types::{Name, Requirement, Selector};

use super::Settings;
use super::objects::{Kind, Scalable};
use crate::ConfigError;

/// One `--node-group-auto-discovery=clusterapi:…`, all of whose parts must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    namespace: Option<Name>,
    cluster: Option<Name>,
    labels: Selector,
}

impl FromStr for Filter {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let malformed = || ConfigError("expected clusterapi:key=value,key=value".into());
        let (mut filter, mut labels) = (Self::default(), Vec::new());
        for pair in text.strip_prefix("clusterapi:").ok_or_else(malformed)?.split(',').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').filter(|(_, value)| !value.contains('=')).ok_or_else(malformed)?;
            let name = Some(Name::from(value.trim())).filter(|name| !name.is_empty());
            match key.trim() {
                "" => return Err(malformed()),
                "namespace" => filter.namespace = name,
                "clusterName" => filter.cluster = name,
                label => labels.push(Requirement::equals(label, value.trim())),
            }
        }
        Ok(Self { labels: labels.into_iter().collect(), ..filter })
    }
}

/// The namespaces to read. An empty name stands for all.
pub(super) fn namespaces(filters: &[Filter]) -> BTreeSet<Name> {
    let named: Option<BTreeSet<Name>> = filters.iter().map(|filter| filter.namespace.clone()).collect();
    named.filter(|named| !named.is_empty()).unwrap_or_else(|| [Name::default()].into())
}

impl Settings {
    pub(super) fn annotation<'s>(&self, scalable: &'s Scalable, name: &str) -> Option<&'s Name> {
        scalable.metadata.annotations.get(&format!("{}/{name}", self.group))
    }

    /// The minimum and maximum that its annotations state.
    pub(super) fn bounds(&self, scalable: &Scalable) -> Result<(u32, u32), String> {
        let size = |end| match self.annotation(scalable, &format!("cluster-api-autoscaler-node-group-{end}-size")) {
            Some(text) => text
                .trim()
                .parse::<i32>()
                .ok()
                .and_then(|size| size.try_into().ok())
                .ok_or_else(|| format!("its {end}-size annotation is {text:?}, which is not a number of machines")),
            None => Ok(0),
        };
        match (size("min")?, size("max")?) {
            (min, max) if min <= max => Ok((min, max)),
            (min, max) => Err(format!("its min-size annotation, {min}, is above its max-size, {max}")),
        }
    }

    /// Whether it is meant to be a node group, however badly it is configured.
    pub(super) fn manages(&self, scalable: &Scalable) -> bool {
        let Scalable { metadata, spec, .. } = scalable;
        let cluster =
            spec.cluster_name.as_ref().or_else(|| metadata.labels.get(&format!("{}/cluster-name", self.group)));
        let passes = |filter: &Filter| {
            filter.namespace.as_ref().is_none_or(|namespace| *namespace == metadata.namespace)
                && filter.cluster.as_ref().is_none_or(|name| Some(name) == cluster)
                && filter.labels.matches(&metadata.labels)
        };
        (self.filters.is_empty() || self.filters.iter().any(passes))
            && !(scalable.kind == Kind::MachineSet && scalable.deployment().is_some())
            && metadata.deletion_timestamp.is_none()
            && !metadata.annotations.contains("cluster.x-k8s.io/paused")
            && self.bounds(scalable) != Ok((0, 0))
    }
}
