//! What a request is aimed at.

use std::borrow::Cow;
use std::fmt::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

/// A kind of object, as the API server's paths name it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    /// The API group; empty for the core group.
    pub group: Cow<'static, str>,
    /// The API version, such as `v1`.
    pub version: Cow<'static, str>,
    /// The lower-case plural, such as `pods`.
    pub plural: Cow<'static, str>,
}

impl Resource {
    /// Core ConfigMaps.
    pub const CONFIG_MAPS: Self = Self::new("", "v1", "configmaps");
    /// Core events.
    pub const EVENTS: Self = Self::new("", "v1", "events");
    /// Leases.
    pub const LEASES: Self = Self::new("coordination.k8s.io", "v1", "leases");
    /// Nodes.
    pub const NODES: Self = Self::new("", "v1", "nodes");
    /// Pods.
    pub const PODS: Self = Self::new("", "v1", "pods");

    /// A resource known at compile time.
    pub const fn new(group: &'static str, version: &'static str, plural: &'static str) -> Self {
        Self { group: Cow::Borrowed(group), version: Cow::Borrowed(version), plural: Cow::Borrowed(plural) }
    }

    /// A resource found at run time, from an `apiVersion` such as `apps/v1`.
    pub fn from_api_version(api_version: &str, plural: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group: group.to_owned().into(), version: version.to_owned().into(), plural: plural.to_owned().into() }
    }

    /// Every object, in all namespaces.
    pub fn all(&self) -> Target {
        Target { resource: self.clone(), namespace: None, name: None, subresource: None, query: Vec::new() }
    }

    /// The objects of one namespace; of all, if it is empty.
    pub fn namespace(&self, namespace: &str) -> Target {
        Target { namespace: (!namespace.is_empty()).then(|| namespace.to_owned()), ..self.all() }
    }

    /// One object that belongs to no namespace.
    pub fn named(&self, name: &str) -> Target {
        self.all().named(name)
    }
}

/// A collection, an object or a subresource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) resource: Resource,
    pub(crate) namespace: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) subresource: Option<&'static str>,
    query: Vec<(&'static str, String)>,
}

impl Target {
    /// One object of the collection.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// A part of the object, such as `status` or `scale`.
    pub fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    /// Only the objects that match a label selector.
    pub fn labels(self, selector: &str) -> Self {
        self.query("labelSelector", selector)
    }

    /// Only the objects that match a field selector.
    pub fn fields(self, selector: &str) -> Self {
        self.query("fieldSelector", selector)
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn query(mut self, name: &'static str, value: &str) -> Self {
        if !value.is_empty() {
            self.query.push((name, value.to_owned()));
        }
        self
    }

    /// The path and query, or `None` if a name would address something else (as an empty one would the collection).
    pub(crate) fn uri(&self) -> Option<String> {
        let Resource { group, version, plural } = &self.resource;
        let root = if group.is_empty() { vec!["api", version] } else { vec!["apis", group, version] };
        let scope = self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
        let mut uri = String::new();
        for segment in
            root.into_iter().chain(scope).chain([&**plural]).chain(self.name.as_deref()).chain(self.subresource)
        {
            if matches!(segment, "" | "." | "..") || segment.contains('/') {
                return None;
            }
            write!(uri, "/{}", escaped(segment)).ok()?;
        }
        for (index, (name, value)) in self.query.iter().enumerate() {
            write!(uri, "{}{name}={}", if index == 0 { '?' } else { '&' }, escaped(value)).ok()?;
        }
        Some(uri)
    }
}

fn escaped(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// Reads as a role would spell it: `leases.coordination.k8s.io "name" in namespace "kube-system"`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource.plural)?;
        if !self.resource.group.is_empty() {
            write!(f, ".{}", self.resource.group)?;
        }
        if let Some(subresource) = self.subresource {
            write!(f, "/{subresource}")?;
        }
        if let Some(name) = &self.name {
            write!(f, " {name:?}")?;
        }
        if let Some(namespace) = &self.namespace {
            write!(f, " in namespace {namespace:?}")?;
        }
        Ok(())
    }
}
