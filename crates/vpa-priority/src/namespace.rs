//! The objects of one namespace, and which belong together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use core_types::{Labels, Name};
use hashbrown::HashMap;

use crate::{LimitRange, Pod, Scale, TargetError, UpdateMode, Vpa, Workload, WorkloadRef};

/// Owner references can form a cycle.
const LONGEST_CHAIN: usize = 8;

/// One namespace's VPAs, pods, controllers and LimitRanges. Each `set_` method removes the object when given `None`.
#[derive(Debug, Default)]
pub struct Namespace {
    vpas: BTreeMap<Name, Arc<Vpa>>,
    vpas_by_target: Index<Name>,
    pods: HashMap<Name, Box<Pod>>,
    pods_by_owner: Index<Name>,
    workloads: HashMap<WorkloadRef, Workload>,
    workloads_by_owner: Index<WorkloadRef>,
    scales: HashMap<WorkloadRef, Scale>,
    limit_ranges: BTreeMap<Name, LimitRange>,
}

impl Namespace {
    /// Adds, replaces or removes a VPA.
    pub fn set_vpa(&mut self, name: Name, vpa: Option<Vpa>) {
        let old = self.vpas.remove(&name);
        let [from, to] = [old.as_deref(), vpa.as_ref()].map(|vpa| vpa?.spec.target.as_ref());
        self.vpas_by_target.relink(&name, from, to);
        self.vpas.extend(vpa.map(|vpa| (name, Arc::new(vpa))));
    }

    /// Adds, replaces or removes a pod. One without a controller is not kept, since nothing would bring it back.
    pub fn set_pod(&mut self, name: Name, pod: Option<Pod>) {
        let (old, pod) = (self.pods.remove(&name), pod.filter(|pod| pod.owner.is_some()));
        let [from, to] = [old.as_deref(), pod.as_ref()].map(|pod| pod?.owner.as_deref());
        self.pods_by_owner.relink(&name, from, to);
        self.pods.extend(pod.map(|pod| (name, Box::new(pod))));
    }

    /// Adds, replaces or removes a controller of a built-in kind.
    pub fn set_workload(&mut self, name: WorkloadRef, workload: Option<Workload>) {
        let old = self.workloads.remove(&name);
        let [from, to] = [old.as_ref(), workload.as_ref()].map(|workload| workload?.owner.as_ref());
        self.workloads_by_owner.relink(&name, from, to);
        self.workloads.extend(workload.map(|workload| (name, workload)));
    }

    /// Adds, replaces or removes a LimitRange.
    pub fn set_limit_range(&mut self, name: Name, range: Option<LimitRange>) {
        self.limit_ranges.remove(&name);
        self.limit_ranges.extend(range.map(|range| (name, range)));
    }

    /// Records a read of one of the [`Namespace::scales_to_read`]. A failure leaves an earlier answer standing.
    pub fn set_scale(&mut self, name: WorkloadRef, scale: Scale) {
        if !matches!(scale, Scale::Failed(_)) || matches!(self.scales.get(&name), None | Some(Scale::Failed(_))) {
            self.scales.insert(name, scale);
        }
    }

    /// The controllers of custom kinds that are, or own, a VPA's target. Forgets the others.
    pub fn scales_to_read(&mut self) -> BTreeSet<WorkloadRef> {
        let targets = self.vpas_by_target.0.keys();
        let custom = targets.filter_map(|target| self.chain(target).find(|link| !link.is_built_in()));
        let wanted: BTreeSet<_> = custom.cloned().collect();
        self.scales.retain(|name, _| wanted.contains(name));
        wanted
    }

    /// Whether it holds no object.
    pub fn is_empty(&self) -> bool {
        self.vpas.is_empty() && self.pods.is_empty() && self.workloads.is_empty() && self.limit_ranges.is_empty()
    }

    /// The VPAs, by name.
    pub fn vpas(&self) -> &BTreeMap<Name, Arc<Vpa>> {
        &self.vpas
    }

    /// The pod of this name.
    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.get(name).map(Box::as_ref)
    }

    /// Every pod, in no order.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().map(Box::as_ref)
    }

    /// The controller of this name.
    pub fn workload(&self, name: &WorkloadRef) -> Option<&Workload> {
        self.workloads.get(name).or_else(|| match self.scales.get(name)? {
            Scale::Found(workload) => Some(workload),
            Scale::Absent(_) | Scale::Failed(_) => None,
        })
    }

    /// The LimitRanges, combined.
    pub fn limit_range(&self) -> LimitRange {
        self.limit_ranges.values().fold(LimitRange::default(), LimitRange::and)
    }

    /// The topmost built-in or scalable controller above `owner`, which may be `owner` itself.
    pub fn topmost<'a>(&'a self, owner: &'a WorkloadRef) -> &'a WorkloadRef {
        let counts = |link: &&WorkloadRef| link.is_built_in() || self.workload(link).is_some();
        self.chain(owner).filter(counts).last().unwrap_or(owner)
    }

    /// The topmost controller of a pod with this owner, unless its selector disowns these labels.
    pub fn workload_of<'a>(&'a self, owner: &'a WorkloadRef, labels: &Labels) -> Option<&'a WorkloadRef> {
        let topmost = self.topmost(owner);
        self.workload(topmost).is_none_or(|workload| workload.selector.matches(labels)).then_some(topmost)
    }

    /// A VPA's target, if that exists and is a topmost controller.
    pub fn target_of<'a>(&self, vpa: &'a Vpa) -> Result<&'a WorkloadRef, TargetError> {
        let target = vpa.spec.target.as_ref().ok_or(TargetError::Unnamed)?;
        let unreadable = |name: &WorkloadRef, why: &str| Err(TargetError::Unreadable(name.clone(), why.to_owned()));
        if target.is_built_in() && self.workload(target).is_none() {
            return unreadable(target, "it does not exist");
        }
        for custom in self.chain(target).filter(|link| !link.is_built_in()) {
            match self.scales.get(custom) {
                None => return Err(TargetError::Pending(custom.clone())),
                Some(Scale::Failed(why)) => return unreadable(custom, why),
                Some(Scale::Absent(why)) if custom == target => return unreadable(custom, why),
                Some(Scale::Found(_) | Scale::Absent(_)) => {}
            }
        }
        match self.topmost(target) {
            topmost if topmost == target => Ok(target),
            topmost => Err(TargetError::NotTopmost(topmost.clone())),
        }
    }

    /// The pods under a controller that match its selector, by direct owner and then by name.
    pub fn pods_of<'a>(&'a self, target: &'a WorkloadRef) -> Vec<&'a Pod> {
        let Some(Workload { selector, .. }) = self.workload(target) else { return Vec::new() };
        let (mut pods, mut owners) = (Vec::new(), vec![target]);
        for _ in 0..LONGEST_CHAIN {
            let owned = owners.iter().flat_map(|owner| self.pods_by_owner.get(owner)).filter_map(|name| self.pod(name));
            pods.extend(owned.filter(|pod| selector.matches(&*pod.labels)));
            let below = owners.iter().flat_map(|owner| self.workloads_by_owner.get(owner));
            owners = below.filter(|owned| *owned != target).collect();
        }
        pods
    }

    /// Whether any VPA names this controller.
    pub fn is_targeted(&self, workload: &WorkloadRef) -> bool {
        self.vpas_by_target.0.contains_key(workload)
    }

    /// The VPAs that name this controller, by name.
    pub fn vpas_of<'a>(&'a self, target: &WorkloadRef) -> impl Iterator<Item = &'a Arc<Vpa>> + use<'a> {
        self.vpas_by_target.get(target).filter_map(|name| self.vpas.get(name))
    }

    /// The VPA that sizes a workload's new pods.
    pub fn admitting_vpa(&self, target: &WorkloadRef) -> Option<&Arc<Vpa>> {
        self.oldest_vpa(target, |mode| mode != UpdateMode::Off)
    }

    /// The VPA that updates a workload's running pods.
    pub fn updating_vpa(&self, target: &WorkloadRef) -> Option<&Arc<Vpa>> {
        self.oldest_vpa(target, |mode| !matches!(mode, UpdateMode::Off | UpdateMode::Initial))
    }

    fn oldest_vpa(&self, target: &WorkloadRef, concerns: impl Fn(UpdateMode) -> bool) -> Option<&Arc<Vpa>> {
        let usable = self.vpas_of(target).filter(|vpa| vpa.invalid.is_none() && concerns(vpa.spec.mode()));
        usable.min_by_key(|vpa| vpa.created).filter(|vpa| self.target_of(vpa).is_ok())
    }

    /// A controller, and then each of its owners.
    pub fn chain<'a>(&'a self, start: &'a WorkloadRef) -> impl Iterator<Item = &'a WorkloadRef> {
        std::iter::successors(Some(start), |link| self.workloads.get(*link)?.owner.as_ref()).take(LONGEST_CHAIN)
    }
}

/// What refers to each controller.
#[derive(Debug)]
struct Index<T>(HashMap<WorkloadRef, BTreeSet<T>>);

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Ord + Clone> Index<T> {
    fn get<'a>(&'a self, workload: &WorkloadRef) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.0.get(workload).into_iter().flatten()
    }

    fn relink(&mut self, item: &T, from: Option<&WorkloadRef>, to: Option<&WorkloadRef>) {
        if from == to {
            return;
        }
        if let Some(from) = from
            && let Some(items) = self.0.get_mut(from)
            && items.remove(item)
            && items.is_empty()
        {
            self.0.remove(from);
        }
        if let Some(to) = to {
            self.0.entry(to.clone()).or_default().insert(item.clone());
        }
    }
}
