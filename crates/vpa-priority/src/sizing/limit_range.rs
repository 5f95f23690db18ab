//! Keeping a pod within its namespace's LimitRanges.

use serde::Deserialize;

use super::{Cap, Row};
use crate::amounts::{scale, scale_up, total};
use crate::{ContainerRecommendation, Resource, ResourceList};

/// One LimitRange, or several combined. It deserialises from the API's JSON, and its default limits nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Stored")]
pub struct LimitRange {
    container: Item,
    pod: Item,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    min: ResourceList,
    max: ResourceList,
    default: ResourceList,
    max_limit_request_ratio: ResourceList,
}

#[derive(Deserialize)]
struct Stored {
    spec: Option<StoredSpec>,
}

#[derive(Deserialize)]
struct StoredSpec {
    limits: Option<Vec<StoredItem>>,
}

#[derive(Deserialize)]
struct StoredItem {
    r#type: String,
    #[serde(flatten)]
    item: Item,
}

impl From<Stored> for LimitRange {
    fn from(stored: Stored) -> Self {
        let mut range = Self::default();
        for StoredItem { r#type, item } in stored.spec.and_then(|spec| spec.limits).unwrap_or_default() {
            match r#type.as_str() {
                "Container" => range.container = range.container.and(&item),
                "Pod" => range.pod = range.pod.and(&item),
                _ => {}
            }
        }
        range
    }
}

impl Item {
    fn and(&self, later: &Self) -> Self {
        let merge = |a: &ResourceList, b: &ResourceList, pick: fn(_, _) -> _| {
            let merged = Resource::SCALED.into_iter().filter_map(|resource| {
                let set = [a, b].into_iter().filter_map(|list| list.get(&resource)).filter(|it| it.nanos() > 0);
                set.reduce(pick).map(|quantity| (resource, quantity))
            });
            merged.collect()
        };
        Self {
            min: merge(&self.min, &later.min, Ord::max),
            max: merge(&self.max, &later.max, Ord::min),
            default: merge(&self.default, &later.default, |_, later| later),
            max_limit_request_ratio: merge(&self.max_limit_request_ratio, &later.max_limit_request_ratio, Ord::min),
        }
    }
}

impl LimitRange {
    /// The highest minimum, the lowest maximum and the later default.
    pub(crate) fn and(self, later: &Self) -> Self {
        Self { container: self.container.and(&later.container), pod: self.pod.and(&later.pod) }
    }

    pub(super) fn default_limit(&self, resource: &Resource) -> Option<i64> {
        self.container.default.positive(resource)
    }

    pub(super) fn pod_max(&self, resource: &Resource) -> i64 {
        self.pod.max.positive(resource).unwrap_or(i64::MAX)
    }

    /// The largest limit that a container with this request may have.
    pub(super) fn largest_limit(&self, resource: &Resource, request: i64) -> i64 {
        let ratios = [&self.container, &self.pod].map(|item| item.max_limit_request_ratio.get(resource));
        let by_ratio = ratios.into_iter().flatten().map(|ratio| scale(request, ratio.milli(), 1000));
        by_ratio.chain(self.container.max.positive(resource)).min().unwrap_or(i64::MAX)
    }

    /// Bounds the request so that both it and the limit that goes with it are within range.
    pub(super) fn cap_container(&self, row: &mut Row<'_>, resource: &Resource) {
        let raised = row.wanted.at_least(resource, self.container.min.positive(resource));
        row.note(resource, raised, Cap::LimitRangeMin);
        let max = self.container.max.positive(resource).map(|max| match row.ratio(resource, self) {
            Some((request @ 1.., limit)) if row.policy.sets_limits() => scale(max, request, limit.max(request)),
            _ => max,
        });
        let lowered = row.wanted.at_most(resource, max);
        row.note(resource, lowered, Cap::LimitRangeMax);
    }

    /// Scales the recommended containers together, so that the pod's totals are within range.
    pub(super) fn cap_pod(&self, rows: &mut [Row<'_>], resource: &Resource) {
        type Estimate = fn(&mut ContainerRecommendation) -> &mut ResourceList;
        let estimates: [Estimate; 3] = [|it| &mut it.target, |it| &mut it.lower_bound, |it| &mut it.upper_bound];
        let (min, max) = (self.pod.min.positive(resource), self.pod.max.positive(resource));
        for estimate in estimates.into_iter().filter(|_| min.or(max).is_some()) {
            let amounts: Vec<_> = rows.iter_mut().map(|row| estimate(&mut row.wanted).amount(resource)).collect();
            let both = || rows.iter().zip(amounts.iter().copied());
            let new_limit = |row: &Row<'_>, amount: Option<i64>| row.limit_for(resource, amount?, self);
            // What the other containers have stays, so only the rest of each bound is there to be shared.
            let fixed_requests = total(both().filter(|(_, new)| new.is_none()).map(|(row, _)| row.request(resource)));
            let kept = both().filter(|(row, new)| new_limit(row, *new).is_none());
            let fixed_limits = total(kept.filter_map(|(row, _)| row.limit(resource, self)));
            let requests = total(amounts.iter().flatten().copied());
            let limits = total(both().filter_map(|(row, new)| new_limit(row, new)));

            let least = min.map_or(0, |min| min - fixed_requests);
            let most = max.map_or(i64::MAX, |max| (max - fixed_limits).max(1));
            for (row, amount) in rows.iter_mut().zip(amounts) {
                let has_new_limit = new_limit(row, amount).is_some();
                estimate(&mut row.wanted).adjust(resource, |amount| match () {
                    () if requests < least => scale_up(amount, least, requests),
                    () if limits > most && has_new_limit => scale(amount, most, limits).max(1),
                    () => amount,
                });
            }
        }
    }
}
