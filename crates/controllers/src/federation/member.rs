//! What is known of one member.

use std::collections::{BTreeMap, HashMap};

use core_types::{Labels, Name, NamespacedName};
use federation_hpa::{Contact, FederatedHpa, Hpa, Seen, Step, Workload};
use kube_edge::Change;

use super::events;
use super::index::{Kind, TargetIndex};
use super::link::{Link, News, Task, TaskId};
use super::source::Source;

pub(super) struct Member {
    /// `None` while it is leaving.
    pub(super) labels: Option<Labels>,
    /// The link and its listening task, unless its kubeconfig is unusable.
    link: Option<(Link, Task)>,
    probe: Source,
    hpa_watch: Source,
    hpas: HashMap<NamespacedName, Result<Hpa, String>>,
    targets: TargetIndex,
    workloads: BTreeMap<Kind, Workloads>,
    writes: HashMap<NamespacedName, Attempt>,
}

/// The federated HPAs that a piece of news bears on.
pub(super) enum Touched {
    All,
    Named(NamespacedName),
    Scaling(NamespacedName),
}

struct Workloads {
    task: Task,
    watch: Source,
    objects: HashMap<NamespacedName, Result<Workload, String>>,
}

/// A write that is waiting, under way, yet to show, or refused.
struct Attempt {
    task: Task,
    refusal: Option<String>,
}

impl Member {
    pub(super) fn new(labels: Labels, link: Result<Link, String>) -> Self {
        Self {
            labels: Some(labels),
            probe: link.as_ref().err().cloned().map_or(Source::Starting, Source::Down),
            link: link.ok().map(|link| (link.clone(), link.listen())),
            hpa_watch: Source::Starting,
            hpas: HashMap::new(),
            targets: TargetIndex::default(),
            workloads: BTreeMap::new(),
            writes: HashMap::new(),
        }
    }

    /// Why it is silent, if it is.
    pub(super) fn trouble(&self) -> Option<&str> {
        self.probe.trouble().or(self.hpa_watch.trouble())
    }

    pub(super) fn answers(&self) -> bool {
        self.trouble().is_none() && !self.hpa_watch.is_starting()
    }

    /// Watches these kinds of workload, and no others.
    pub(super) fn follow<T>(&mut self, kinds: &BTreeMap<Kind, T>) {
        let Some((link, _)) = &self.link else { return };
        self.workloads.retain(|kind, _| kinds.contains_key(kind));
        for kind in kinds.keys() {
            let start =
                || Workloads { task: link.follow(kind.clone()), watch: Source::Starting, objects: HashMap::new() };
            self.workloads.entry(kind.clone()).or_insert_with(start);
        }
    }

    pub(super) fn contact(&self, key: &NamespacedName, federated: &FederatedHpa, kind: &Kind) -> Contact<'_> {
        if let Some(why) = self.trouble() {
            return Contact::Silent(why);
        }
        let listed = self.workloads.get(kind).filter(|workloads| !workloads.watch.is_starting());
        let Some(workloads) = listed.filter(|_| self.answers()) else { return Contact::Connecting };
        let hpa = match self.hpas.get(key).map(Result::as_ref).transpose() {
            Ok(hpa) => hpa,
            Err(why) => return Contact::Silent(why),
        };
        let target = NamespacedName::new(&key.namespace, &federated.spec.scale_target_ref.name);
        let found = || workloads.objects.get(&target).map(|found| found.as_ref().map_err(String::as_str)).transpose();
        let workload = workloads.watch.trouble().map_or_else(found, Err);
        let mut others =
            self.targets.scaling(target).filter(|other| other != key).flat_map(|other| self.hpas.get(&other)).flatten();
        let rival = others.find(|other| other.target.kind == kind.name).map(|other| other.metadata.name.as_str());
        let attempt = self.writes.get(key);
        let refusal = attempt.and_then(|attempt| attempt.refusal.as_deref());
        Contact::Answering(Seen { hpa, rival, workload, refusal, busy: attempt.is_some() && refusal.is_none() })
    }

    pub(super) fn write(&mut self, key: &NamespacedName, federated: &FederatedHpa, step: Step) {
        if let Some((link, _)) = &self.link {
            self.writes
                .insert(key.clone(), Attempt { task: link.write(events::about(federated), step), refusal: None });
        }
    }

    /// Forgets a refusal, which was of a spec that has since changed.
    pub(super) fn forgive(&mut self, key: &NamespacedName) {
        if self.writes.get(key).is_some_and(|attempt| attempt.refusal.is_some()) {
            self.writes.remove(key);
        }
    }

    /// Lets time pass. Returns whether any verdict has changed.
    pub(super) fn age(&mut self) -> bool {
        let watches = self.workloads.values_mut().map(|workloads| &mut workloads.watch);
        let changed =
            watches.chain([&mut self.probe, &mut self.hpa_watch]).fold(false, |any, source| source.age() | any);
        if self.trouble().is_some() {
            self.writes.clear();
        }
        changed
    }

    pub(super) fn hear(&mut self, from: TaskId, news: News, touch: &mut impl FnMut(Touched)) {
        let listening = self.link.as_ref().is_some_and(|(_, task)| task.id == from);
        let is_writing = |key| self.writes.get(key).is_some_and(|attempt| attempt.task.id == from);
        match news {
            News::Probe(answer) if listening => {
                let verdict_changed = match answer {
                    Ok(()) => self.probe.succeed(),
                    Err(error) => self.probe.fail(error),
                };
                if verdict_changed {
                    touch(Touched::All);
                }
            }
            News::Hpas(changes) if listening => {
                for change in changes {
                    if let Some((key, hpa)) = self.hpa_watch.sift(change, touch) {
                        self.store_hpa(key, hpa, touch);
                    }
                }
            }
            News::Workloads(kind, changes) => {
                if let Some(workloads) = self.followed(&kind, from) {
                    changes.into_iter().for_each(|change| workloads.apply(change, touch));
                }
            }
            News::Unwatchable(kind, why) => {
                if self.followed(&kind, from).is_some_and(|workloads| workloads.watch.fail(why)) {
                    touch(Touched::All);
                }
            }
            News::Moved(kind) => {
                if let Some(workloads) = self.followed(&kind, from) {
                    (workloads.watch, workloads.objects) = (Source::Starting, HashMap::new());
                }
            }
            News::Refused(ref key, ref why) if is_writing(key) => {
                self.writes.entry(key.clone()).and_modify(|attempt| attempt.refusal = Some(why.clone()));
                touch(Touched::Named(key.clone()));
            }
            News::Over(ref key) if is_writing(key) => {
                self.writes.remove(key);
                touch(Touched::Named(key.clone()));
            }
            News::Probe(_) | News::Hpas(_) | News::Refused(..) | News::Over(_) => {}
        }
    }

    fn followed(&mut self, kind: &Kind, by: TaskId) -> Option<&mut Workloads> {
        self.workloads.get_mut(kind).filter(|workloads| workloads.task.id == by)
    }

    fn store_hpa(&mut self, key: NamespacedName, new: Option<Result<Hpa, String>>, touch: &mut impl FnMut(Touched)) {
        let old = self.hpas.get(&key);
        if old == new.as_ref() {
            return;
        }
        let [before, after] = [old, new.as_ref()].map(|hpa| Some(&hpa?.as_ref().ok()?.target));
        if before != after {
            self.targets.update(&key, before, after);
            let workload = |name: &Name| Touched::Scaling(NamespacedName::new(&key.namespace, name));
            before.into_iter().chain(after).for_each(|target| touch(workload(&target.name)));
        }
        // Whatever the change is, a write based on the version before has either landed or never will.
        if self.writes.get(&key).is_some_and(|attempt| attempt.refusal.is_none()) {
            self.writes.remove(&key);
        }
        match new {
            Some(hpa) => self.hpas.insert(key.clone(), hpa),
            None => self.hpas.remove(&key),
        };
        touch(Touched::Named(key));
    }
}

impl Workloads {
    fn apply(&mut self, change: Change<Workload>, touch: &mut impl FnMut(Touched)) {
        let Some((key, new)) = self.watch.sift(change, touch) else { return };
        if self.objects.get(&key) != new.as_ref() {
            match new {
                Some(workload) => self.objects.insert(key.clone(), workload),
                None => self.objects.remove(&key),
            };
            touch(Touched::Scaling(key));
        }
    }
}
