//! A cluster and a cloud that do exactly as they are told, on virtual time. Nothing moves unless a test moves it.

use std::sync::Arc;
use std::time::Duration;

use core_types::{
    Cloud, Controller, GIB, Instance, InstanceState, Kind, Name, NamespacedName, Node, NodeGroup, Object, Pod,
    PodShape, Price, Resources, Taint, TaintEffect, Timestamp, UnremovableReason, well_known,
};
use planner::{
    Action, ActionError, Cluster, Notice, Outcome, Plan, Planner, Plugins, Processors, Progress, Reply, Settings, Step,
};

pub(crate) const START: Timestamp = Timestamp::from_seconds(1_800_000_000);

pub(crate) struct World {
    pub(crate) planner: Planner,
    pub(crate) cluster: Cluster,
    pub(crate) cloud: Cloud,
    pub(crate) now: Timestamp,
    /// Every action carried out or refused.
    pub(crate) actions: Vec<Action>,
    pub(crate) notices: Vec<Notice>,
    /// Gives the error that an action fails with.
    pub(crate) fault: fn(&Action) -> Option<ActionError>,
    /// Steps that are set aside, as if they were slow.
    pub(crate) is_slow: fn(&Action) -> bool,
    pub(crate) slow: Vec<Step>,
    /// Pods that the API server has, and the watch has not shown.
    pub(crate) unwatched: Vec<Pod>,
    /// The same for nodes.
    pub(crate) unwatched_nodes: Vec<Node>,
    serial: u32,
}

pub(crate) fn shape(cpu: i64) -> PodShape {
    PodShape::requesting(Resources::new(cpu, GIB))
}

pub(crate) fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}

pub(crate) fn planner(settings: Settings, plugins: Plugins) -> Planner {
    let processors = Processors::new(&settings, plugins).unwrap();
    Planner::new(settings, processors)
}

impl World {
    pub(crate) fn new(adjust: impl FnOnce(&mut Settings)) -> Self {
        Self::with_plugins(adjust, Plugins::default())
    }

    pub(crate) fn with_plugins(adjust: impl FnOnce(&mut Settings), plugins: Plugins) -> Self {
        let mut settings = Settings::default();
        adjust(&mut settings);
        Self {
            cluster: Cluster::new(&settings),
            planner: planner(settings, plugins),
            cloud: Cloud::default(),
            now: START,
            actions: Vec::new(),
            notices: Vec::new(),
            fault: |_| None,
            is_slow: |_| false,
            slow: Vec::new(),
            unwatched: Vec::new(),
            unwatched_nodes: Vec::new(),
            serial: 0,
        }
    }

    pub(crate) fn restart(&mut self) {
        self.planner = planner(self.planner.settings().clone(), Plugins::default());
        self.slow.clear();
    }

    /// Adds a group of `cores`-core machines at 5 cents a core, with `size` old nodes named `<id>-0` and so on.
    pub(crate) fn add_group(&mut self, id: &str, cores: i64, size: u32) -> &mut NodeGroup {
        let mut node = Node::new("template", Resources::new(cores * 1000, cores * 4 * GIB).with_pods(110));
        node.labels.set("group", id);
        let names = (0..size).map(|number| format!("{id}-{number}"));
        self.cluster.extend(names.clone().map(|name| node.renamed(name)));
        self.cloud.groups.push(NodeGroup {
            target: size,
            instances: names.map(Instance::running).collect(),
            template: Some(Arc::new(node.into())),
            price: Price::per_hour(0.05 * cores as f64),
            options: self.planner.settings().groups.clone(),
            ..NodeGroup::new(id, 0, 100)
        });
        self.group(id)
    }

    pub(crate) fn group(&mut self, id: &str) -> &mut NodeGroup {
        self.cloud.groups.iter_mut().find(|group| group.id == id).unwrap()
    }

    pub(crate) fn edit_template(&mut self, id: &str, edit: impl FnOnce(&mut Node)) {
        edit(&mut Arc::make_mut(self.group(id).template.as_mut().unwrap()).node);
    }

    pub(crate) fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.cluster.node(name).map(|node| Node::clone(node)) {
            edit(&mut node);
            self.cluster.set(node);
        }
    }

    /// A pod of the ReplicaSet `owner`, which is made to exist.
    pub(crate) fn pod(&mut self, owner: &str, shape: PodShape) -> Pod {
        let name = NamespacedName::new("default", owner);
        self.cluster.set(Object::Controller(Controller { kind: Kind::ReplicaSet, name, replicas: Some(1) }));
        self.serial += 1;
        let shape = PodShape { labels: [("app", owner)].into(), ..shape };
        Pod {
            created: self.now,
            ..Pod::pending(format!("{owner}-{}", self.serial), shape).owned_by("ReplicaSet", owner)
        }
    }

    pub(crate) fn add_pending(&mut self, owner: &str, count: usize, shape: PodShape) {
        for _ in 0..count {
            let pod = self.pod(owner, shape.clone());
            self.cluster.set(pod);
        }
    }

    pub(crate) fn add_running(&mut self, owner: &str, node: &str, shape: PodShape) -> Pod {
        let pod = self.pod(owner, shape).running_on(node);
        self.cluster.set(pod.clone());
        pod
    }

    /// Registers a node for each machine of the group that is being made, and returns their names.
    pub(crate) fn boot(&mut self, id: &str, edit: impl Fn(&mut Node)) -> Vec<Name> {
        let (now, group) = (self.now, self.group(id));
        let mut nodes = Vec::new();
        for instance in group.instances.iter_mut().filter(|instance| instance.state == InstanceState::Creating) {
            instance.state = InstanceState::Running;
            let mut node = Node { created: now, ..group.template.as_ref().unwrap().node.renamed(&instance.id) };
            node.conditions.changed = now;
            edit(&mut node);
            nodes.push(node);
        }
        let names = nodes.iter().map(|node| node.name.clone()).collect();
        self.cluster.extend(nodes);
        names
    }

    /// One decision and all that follows from it at once. The clock then moves on by a scan.
    pub(crate) fn scan(&mut self) -> Plan {
        self.cloud.read_at = self.now;
        let plan = self.planner.decide(&mut self.cluster, &self.cloud, self.now);
        self.follow(plan.progress.clone());
        self.now += self.planner.settings().scan_interval;
        plan
    }

    pub(crate) fn run_for(&mut self, time: Duration) -> Plan {
        let end = self.now + time;
        while self.now < end {
            self.scan();
        }
        self.scan()
    }

    fn follow(&mut self, mut progress: Progress) {
        while !progress.steps.is_empty() || !progress.notices.is_empty() {
            self.notices.append(&mut progress.notices);
            for step in progress.steps {
                if (self.is_slow)(&step.action) { self.slow.push(step) } else { self.carry_out(step) }
            }
            progress = self.planner.advance(&self.cluster, self.now);
        }
    }

    pub(crate) fn carry_out(&mut self, Step { id, action }: Step) {
        let result = (self.fault)(&action).map_or_else(|| Ok(self.apply(&action)), Err);
        self.actions.push(action);
        self.planner.record(Outcome { id, result }, self.now);
    }

    fn apply(&mut self, action: &Action) -> Reply {
        let taint = |key, at: &Timestamp, effect| Taint::new(key, at.seconds().to_string(), effect);
        let untaint = |key: &'static str| move |node: &mut Node| node.taints.retain(|taint| taint.key != key);
        match action {
            Action::Increase { group, count } => {
                for _ in 0..*count {
                    self.serial += 1;
                    let machine = Instance::running(format!("{group}-new-{}", self.serial));
                    self.group(group).instances.push(Instance { state: InstanceState::Creating, ..machine });
                }
                self.group(group).target += count;
            }
            Action::Decrease { group, count } => self.group(group).target -= count,
            Action::Delete { group, machines, .. } => {
                for machine in machines {
                    self.group(group).instances.retain(|instance| instance.id != *machine.id());
                    self.group(group).target -= 1;
                    self.cluster.remove(&Object::from(Node::new(machine.id(), Resources::default())).key());
                }
            }
            Action::Mark { node, at, .. } => {
                self.edit_node(node, |it| {
                    it.taints.push(taint(well_known::DELETION_TAINT, at, TaintEffect::NoSchedule))
                });
            }
            Action::SoftTaint { node, since } => self.edit_node(node, |it| {
                it.taints.push(taint(well_known::CANDIDATE_TAINT, since, TaintEffect::PreferNoSchedule));
            }),
            Action::Unmark { node } => self.edit_node(node, untaint(well_known::DELETION_TAINT)),
            Action::SoftUntaint { node } => self.edit_node(node, untaint(well_known::CANDIDATE_TAINT)),
            Action::ReadPods { node } => {
                let all = self.cluster.pods().map(Arc::as_ref).chain(&self.unwatched);
                return Reply::Pods(all.filter(|pod| pod.node.as_ref() == Some(node)).cloned().collect());
            }
            Action::FindNodes { machines } => {
                let all = self.cluster.nodes().map(Arc::as_ref).chain(&self.unwatched_nodes);
                let found = all.filter(|node| machines.contains(&node.provider_id));
                return Reply::Nodes(found.map(|node| node.name.clone()).collect());
            }
            Action::Evict { pod, .. } => {
                self.cluster.remove(&core_types::ObjectKey { kind: Kind::Pod, name: pod.clone() });
            }
            Action::Nominate { pod, to, .. } => {
                self.cluster.set(Pod { nominated_node: to.clone(), ..Pod::clone(self.cluster.pod(pod).unwrap()) });
            }
        }
        Reply::Done
    }

    pub(crate) fn increases(&self) -> Vec<(&str, u32)> {
        let increase =
            |action| if let &Action::Increase { ref group, count } = action { Some((&**group, count)) } else { None };
        self.actions.iter().filter_map(increase).collect()
    }

    /// The machines of each call to delete.
    pub(crate) fn deletions(&self) -> Vec<Vec<&str>> {
        let machines = self
            .actions
            .iter()
            .filter_map(|it| if let Action::Delete { machines, .. } = it { Some(machines) } else { None });
        machines.map(|machines| machines.iter().map(|machine| machine.id().as_str()).collect()).collect()
    }

    pub(crate) fn deleted(&self) -> Vec<&str> {
        self.deletions().concat()
    }

    pub(crate) fn evicted(&self) -> Vec<&str> {
        self.actions
            .iter()
            .filter_map(|it| if let Action::Evict { pod, .. } = it { Some(&*pod.name) } else { None })
            .collect()
    }

    pub(crate) fn is_marked(&self, node: &str) -> bool {
        self.cluster.node(node).unwrap().is_marked_for_deletion()
    }

    pub(crate) fn has_told(&self, words: &str) -> bool {
        self.notices.iter().any(|notice| notice.to_string().contains(words))
    }
}

pub(crate) fn reason(plan: &Plan, node: &str) -> UnremovableReason {
    plan.scale_down.unremovable.iter().find(|verdict| verdict.node == node).unwrap().reason
}
