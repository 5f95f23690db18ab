//! From a recommendation to one pod's requests and limits. The recommender, updater and webhook all cap through here.

mod limit_range;
mod nodes;

use std::fmt;

use core_types::Name;

pub use self::limit_range::LimitRange;
pub use self::nodes::NodeSizes;
use crate::amounts::{scale, total};
use crate::{
    Container, ContainerPolicy, ContainerRecommendation, PodShape, Recommendation, Requirements, Resource,
    ResourceList, Vpa,
};

/// What a VPA would give one pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizing {
    /// The recommendation, capped for this pod.
    pub recommendation: Recommendation,
    /// The containers to change, in the order of the pod's spec.
    pub containers: Vec<ContainerSizing>,
}

/// What a VPA would give one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerSizing {
    /// Its place in the pod's spec.
    pub index: usize,
    /// Its name.
    pub name: Name,
    /// The requests and limits to set. Those not named stay as they are.
    pub resources: Requirements,
    /// What kept them from the recommendation.
    pub caps: Vec<(Resource, Cap)>,
}

/// A reason for departing from the recommendation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    /// The policy's `minAllowed`.
    MinAllowed,
    /// The policy's `maxAllowed`.
    MaxAllowed,
    /// The limit of a container whose policy is `RequestsOnly`.
    ContainerLimit,
    /// A LimitRange's minimum for containers.
    LimitRangeMin,
    /// A LimitRange's maximum for containers.
    LimitRangeMax,
    /// What the largest node can hold.
    LargestNode,
    /// The memory that the container has lately used.
    RecentUsage,
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MinAllowed => "capped to minAllowed",
            Self::MaxAllowed => "capped to maxAllowed",
            Self::ContainerLimit => "capped to container limit",
            Self::LimitRangeMin => "capped to fit Min in container LimitRange",
            Self::LimitRangeMax => "capped to fit Max in container LimitRange",
            Self::LargestNode => "capped to fit the largest node",
            Self::RecentUsage => "limit kept at recent usage",
        })
    }
}

impl Sizing {
    /// Caps the VPA's recommendation for a pod of this shape, and works out the limits that go with it.
    pub fn new(vpa: &Vpa, shape: &PodShape, range: &LimitRange, nodes: &NodeSizes) -> Self {
        let Some(published) = vpa.status.recommendation.as_ref().filter(|_| !shape.has_pod_resources) else {
            return Self::default();
        };
        // The webhook never sees an injected container, and the updater has to reach the webhook's answer.
        let seen = shape.containers.iter().enumerate().filter(|(_, container)| !container.injected);
        let mut rows: Vec<_> = seen.map(|(index, container)| Row::new(index, container, vpa, published)).collect();

        for resource in &Resource::SCALED {
            range.cap_pod(&mut rows, resource);
            for row in &mut rows {
                range.cap_container(row, resource);
                row.cap_to_policy(resource);
            }
        }
        nodes.cap(&mut rows, &shape.overhead);

        let mut limits: Vec<_> = rows.iter().map(|row| row.limits(range)).collect();
        keep_recent_usage(&mut rows, &mut limits, range);

        let mut sizing = Self::default();
        for (row, limits) in rows.into_iter().zip(limits).filter(|(row, _)| !row.wanted.target.is_empty()) {
            let resources = Requirements { requests: row.wanted.target.clone(), limits };
            let name = row.container.name.clone();
            sizing.containers.push(ContainerSizing { index: row.index, name, resources, caps: row.caps });
            sizing.recommendation.containers.push(row.wanted);
        }
        sizing
    }

    /// The new value of [`MEMORY_RATIOS`](crate::MEMORY_RATIOS), if this sizing would otherwise lose a container's ratio
    /// by raising its limit to recent usage. `shape` is the one that was sized.
    pub fn memory_ratios(&self, shape: &PodShape) -> Option<String> {
        let memory = &Resource::Memory;
        let raised = self.containers.iter().filter(|sized| sized.caps.contains(&(Resource::Memory, Cap::RecentUsage)));
        let unnoted =
            raised.filter_map(|sized| shape.containers.get(sized.index)).filter(|it| it.memory_ratio.is_none());
        let new = unnoted.filter_map(|container| {
            let has = container.current();
            let (request, limit) = (has.requests.positive(memory)?, has.limits.positive(memory)?);
            // Going back to equal amounts could change the pod's quality-of-service class, which no resize may.
            (request < limit).then_some((&container.name, (request, limit)))
        });
        let mut new = new.peekable();
        new.peek()?;
        let old = shape.containers.iter().filter_map(|container| Some((&container.name, container.memory_ratio?)));
        let entries: Vec<_> =
            old.chain(new).map(|(name, (request, limit))| format!("{name}={request}:{limit}")).collect();
        Some(entries.join(", "))
    }

    /// Each container to change, beside its sizing. `shape` is the one that was sized.
    pub(crate) fn beside<'a>(&'a self, shape: &'a PodShape) -> impl Iterator<Item = (&'a Container, &'a Requirements)> {
        self.containers.iter().filter_map(|sized| Some((shape.containers.get(sized.index)?, &sized.resources)))
    }

    /// Whether any request differs from the one that `side` picks. One unit does not count: a cap derived from a ratio
    /// can round differently for a pod than it did for its template.
    pub(crate) fn differs_from(&self, shape: &PodShape, side: impl Fn(&Container) -> &Requirements) -> bool {
        self.beside(shape).any(|(container, sized)| {
            sized.requests.iter().any(|(resource, wanted)| {
                side(container).requests.amount(resource).is_none_or(|has| has.abs_diff(resource.amount(wanted)) > 1)
            })
        })
    }
}

impl ContainerRecommendation {
    /// Applies `minAllowed`, then `maxAllowed`, or `default_max` for a resource that has none.
    pub fn cap_to_policy(&mut self, policy: &ContainerPolicy, default_max: &ResourceList) {
        for resource in &Resource::SCALED {
            self.apply_policy(resource, policy, default_max);
        }
    }

    fn apply_policy(
        &mut self,
        resource: &Resource,
        policy: &ContainerPolicy,
        default_max: &ResourceList,
    ) -> Option<Cap> {
        let max = if policy.max_allowed.get(resource).is_some() { &policy.max_allowed } else { default_max };
        let raised = self.at_least(resource, policy.min_allowed.positive(resource)).then_some(Cap::MinAllowed);
        self.at_most(resource, max.positive(resource)).then_some(Cap::MaxAllowed).or(raised)
    }

    /// Raises the target and both bounds, and says whether the target moved.
    fn at_least(&mut self, resource: &Resource, min: Option<i64>) -> bool {
        min.is_some_and(|min| self.adjust(resource, |amount| amount.max(min)))
    }

    /// Lowers the target and both bounds, and says whether the target moved.
    fn at_most(&mut self, resource: &Resource, max: Option<i64>) -> bool {
        max.is_some_and(|max| self.adjust(resource, |amount| amount.min(max)))
    }

    fn adjust(&mut self, resource: &Resource, change: impl Fn(i64) -> i64) -> bool {
        self.lower_bound.adjust(resource, &change);
        self.upper_bound.adjust(resource, &change);
        self.target.adjust(resource, &change)
    }
}

/// One container on its way through the caps. `wanted` is empty for one that is left alone.
struct Row<'a> {
    index: usize,
    container: &'a Container,
    policy: &'a ContainerPolicy,
    wanted: ContainerRecommendation,
    recent_memory: Option<i64>,
    caps: Vec<(Resource, Cap)>,
}

impl<'a> Row<'a> {
    fn new(index: usize, container: &'a Container, vpa: &'a Vpa, published: &Recommendation) -> Self {
        let policy = vpa.spec.policy(&container.name);
        let mut wanted =
            published.container(&container.name).filter(|_| !container.injected).cloned().unwrap_or_default();
        let unusable = Resource::SCALED.map(|it| wanted.target.amount(&it).is_none_or(|n| n < 0).then_some(it));
        for list in [&mut wanted.target, &mut wanted.lower_bound, &mut wanted.upper_bound] {
            list.retain(|resource| policy.controls(resource) && !unusable.iter().flatten().any(|it| it == resource));
        }
        let recent_memory = vpa.status.recent_memory(&container.name).filter(|_| policy.sets_limits());
        let mut row = Self { index, container, policy, wanted, recent_memory, caps: Vec::new() };

        // A request that equals its limit goes up with it, or the pod would lose its quality-of-service class.
        let (has, memory) = (container.current(), &Resource::Memory);
        if has.limits.positive(memory).is_some_and(|limit| has.requests.positive(memory).is_none_or(|it| it == limit))
            && let Some(used) = recent_memory
            && row.wanted.target.adjust(memory, |target| target.max(used))
        {
            row.wanted.upper_bound.adjust(memory, |upper| upper.max(used));
            row.note(memory, true, Cap::RecentUsage);
        }
        row
    }

    fn note(&mut self, resource: &Resource, applied: bool, cap: Cap) {
        if applied && !self.caps.contains(&(resource.clone(), cap)) {
            self.caps.push((resource.clone(), cap));
        }
    }

    fn cap_to_policy(&mut self, resource: &Resource) {
        if let Some(cap) = self.wanted.apply_policy(resource, self.policy, &ResourceList::default()) {
            self.note(resource, true, cap);
        }
        if !self.policy.sets_limits() {
            let lowered = self.wanted.at_most(resource, self.container.current().limits.positive(resource));
            self.note(resource, lowered, Cap::ContainerLimit);
        }
    }

    fn request(&self, resource: &Resource) -> i64 {
        self.container.current().requests.positive(resource).unwrap_or(0)
    }

    /// The container's limit, or the default that stands in for it.
    fn limit(&self, resource: &Resource, range: &LimitRange) -> Option<i64> {
        self.container.current().limits.positive(resource).or_else(|| range.default_limit(resource))
    }

    /// A request and a limit in the proportion that is to be kept, if there is a limit.
    fn ratio(&self, resource: &Resource, range: &LimitRange) -> Option<(i64, i64)> {
        let present = (self.request(resource), self.limit(resource, range)?);
        Some(self.container.memory_ratio.filter(|_| *resource == Resource::Memory).unwrap_or(present))
    }

    /// The limit that goes with a new request, if one is to be set.
    fn limit_for(&self, resource: &Resource, request: i64, range: &LimitRange) -> Option<i64> {
        let (old, limit) = self.ratio(resource, range).filter(|_| request > 0 && self.policy.sets_limits())?;
        Some(match old {
            0 => request,
            old => scale(limit, request, old).max(request),
        })
    }

    fn limits(&self, range: &LimitRange) -> ResourceList {
        let limits = self.wanted.target.iter().filter_map(|(resource, target)| {
            Some((resource.clone(), resource.quantity(self.limit_for(resource, resource.amount(target), range)?)))
        });
        limits.collect()
    }
}

/// Raises memory limits to recent usage, as far as the pod would still pass its LimitRanges.
fn keep_recent_usage(rows: &mut [Row<'_>], limits: &mut [ResourceList], range: &LimitRange) {
    let memory = &Resource::Memory;
    let in_force = rows.iter().zip(&*limits).filter_map(|(row, new)| new.amount(memory).or(row.limit(memory, range)));
    let mut spare = range.pod_max(memory).saturating_sub(total(in_force)).max(0);
    for (row, limits) in rows.iter_mut().zip(limits) {
        let (Some(used), Some(request)) = (row.recent_memory, row.wanted.target.amount(memory)) else { continue };
        let raised = limits.adjust(memory, |limit| {
            let raise = used.min(range.largest_limit(memory, request)).saturating_sub(limit).clamp(0, spare);
            spare -= raise;
            limit + raise
        });
        row.note(memory, raised, Cap::RecentUsage);
    }
}
