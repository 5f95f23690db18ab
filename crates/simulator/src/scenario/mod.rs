//! What is played: a cluster, its workloads, and what happens to them.

mod amount;
mod curve;
mod dump;
mod file;
mod manifests;
mod timeline;

use std::path::Path;
use std::time::Duration;

pub(crate) use amount::Amount;
use core_types::{Cloud, Name, Node, Object, Pod, Resources, Timestamp};
pub(crate) use curve::Curve;
use inspect::InputError;

use crate::SimulatedGroup;
use crate::cloud::Shortage;
use crate::world::{Budget, Workload};

/// A Monday's midnight.
const DEFAULT_START: Timestamp = Timestamp::from_seconds(1_767_571_200);

/// A cluster, its workloads, and what happens to them.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) name: String,
    pub(crate) seed: u64,
    pub(crate) start: Timestamp,
    /// Played before `start`, and not counted.
    pub(crate) warm_up: Duration,
    pub(crate) duration: Duration,
    pub(crate) pod_start_time: Duration,
    pub(crate) groups: Vec<SimulatedGroup>,
    /// What the provider says besides its groups.
    pub(crate) cloud_traits: Cloud,
    pub(crate) unmanaged_nodes: Vec<Node>,
    /// Objects that no simulated controller changes.
    pub(crate) objects: Vec<Object>,
    pub(crate) workloads: Vec<Workload>,
    /// The pods that exist at the outset, each with the position of its workload.
    pub(crate) pods: Vec<(usize, Pod)>,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) timeline: Vec<Entry>,
    pub(crate) assumptions: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// Since the start.
    pub(crate) at: Duration,
    pub(crate) every: Option<Duration>,
    pub(crate) lasts: Option<Duration>,
    pub(crate) happening: Happening,
}

/// Workloads and groups are named by their positions.
#[derive(Clone, Debug)]
pub(crate) enum Happening {
    Follow { workload: usize, curve: Curve },
    Scale { workload: usize, replicas: u32 },
    Rollout { workload: usize, requests: Resources },
    RunJob { workload: usize, pod_time: Duration },
    StockOut { pool: usize, shortage: Shortage },
    Fail(Victims),
    Reclaim(Victims),
}

#[derive(Clone, Debug)]
pub(crate) enum Victims {
    Node(Name),
    Zone(Name),
    Some { pool: usize, count: u32 },
}

impl Scenario {
    pub(crate) fn empty(name: String, duration: Duration) -> Self {
        Self {
            name,
            seed: 0,
            start: DEFAULT_START,
            warm_up: Duration::ZERO,
            duration,
            pod_start_time: Duration::from_secs(10),
            groups: Vec::new(),
            cloud_traits: Cloud::default(),
            unmanaged_nodes: Vec::new(),
            objects: Vec::new(),
            workloads: Vec::new(),
            pods: Vec::new(),
            budgets: Vec::new(),
            timeline: Vec::new(),
            assumptions: Vec::new(),
        }
    }

    /// Reads a scenario file and the files that it names.
    pub fn read(path: &Path, options: ReadOptions<'_>) -> Result<Self, InputError> {
        inspect::read_yaml::<file::File>(path)?.resolve(path, options)
    }

    /// A day in the life of an online shop.
    pub fn demo(options: ReadOptions<'_>) -> Result<Self, InputError> {
        let path = Path::new("demo.yaml");
        let file = serde_saphyr::from_str::<file::File>(include_str!("../../scenarios/demo.yaml"));
        file.map_err(|error| InputError::new(path, None, error))?.resolve(path, options)
    }
}

/// What reading a scenario needs to know of the autoscaler.
#[derive(Clone, Copy, Debug)]
pub struct ReadOptions<'a> {
    /// Its namespace, whose ConfigMaps alone it reads.
    pub namespace: &'a str,
    /// The pod annotations that its processors read.
    pub annotations: &'a [Name],
}

impl Default for ReadOptions<'_> {
    fn default() -> Self {
        Self { namespace: "kube-system", annotations: &[] }
    }
}
