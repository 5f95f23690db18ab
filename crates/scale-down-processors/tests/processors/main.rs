//! The crate's behaviour, through its public interface.

mod budgets;
mod drainability;
mod selection;
mod utilization;

use std::sync::Arc;

use core_types::{DisruptionBudget, NamespacedName, Pod, PodShape, Resources, Timestamp};

const NOW: Timestamp = Timestamp::from_seconds(1_800_000_000);

/// A running replica of the ReplicaSet `web`, labelled `app=web`.
fn pod(change: impl FnOnce(&mut PodShape)) -> Pod {
    let mut shape = PodShape { labels: [("app", "web")].into(), ..PodShape::requesting(Resources::new(100, 100)) };
    change(&mut shape);
    Pod { created: NOW, ..Pod::pending("web-0", Arc::new(shape)).running_on("node").owned_by("ReplicaSet", "web") }
}

fn budget(name: &str, selector: &str, disruptions_allowed: u32) -> DisruptionBudget {
    DisruptionBudget {
        name: NamespacedName::new("default", name),
        selector: selector.parse().expect("a selector"),
        disruptions_allowed,
        always_allows_unready: false,
    }
}
