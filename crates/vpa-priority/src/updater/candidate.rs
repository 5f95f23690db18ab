//! Whether one pod needs an update, and which kind it may have.

use std::sync::Arc;
use std::time::Duration;

use core_types::{Phase, Timestamp};
use hashbrown::HashMap;

use super::{Action, Attempt, Hold, Observed, PodMemory, Update, UpdaterSettings};
use crate::{
    Cap, ChangeRequirement, Container, LimitRange, NodeSizes, Pod, PodPriority, PodShape, Requirements, ResizeState,
    Resource, ResourceList, Sizing, UpdateMode, Vpa,
};

const DEFERRED_TIMEOUT: Duration = Duration::from_mins(5);
const IN_PROGRESS_TIMEOUT: Duration = Duration::from_hours(1);

/// Sizes each shape once.
pub(super) struct Sizer<'a> {
    updating: &'a Vpa,
    /// An older VPA in mode `Initial` may be the one that sizes replacements.
    admitting: &'a Vpa,
    range: LimitRange,
    nodes: &'a NodeSizes,
    known: HashMap<(*const Vpa, *const PodShape), Arc<Sizing>>,
}

impl<'a> Sizer<'a> {
    pub(super) fn new(updating: &'a Vpa, admitting: &'a Vpa, observed: Observed<'a>) -> Self {
        Self {
            updating,
            admitting,
            range: observed.namespace.limit_range(),
            nodes: observed.nodes,
            known: HashMap::new(),
        }
    }

    pub(super) fn sizing(&mut self, pod: &'a Pod) -> Arc<Sizing> {
        self.by(self.updating, pod)
    }

    pub(super) fn replacement_differs(&mut self, pod: &'a Pod) -> bool {
        self.by(self.admitting, pod).differs_from(&pod.shape, Container::current)
    }

    fn by(&mut self, vpa: &'a Vpa, pod: &'a Pod) -> Arc<Sizing> {
        let size = || Arc::new(Sizing::new(vpa, &pod.shape, &self.range, self.nodes));
        self.known.entry((vpa, Arc::as_ptr(&pod.shape))).or_insert_with(size).clone()
    }
}

/// A pod that is far enough from its recommendation.
pub(super) struct Candidate<'a> {
    pub(super) pod: &'a Pod,
    pub(super) priority: PodPriority,
    /// It is down for lack of memory and would get more, so updating it costs no availability.
    pub(super) is_starved: bool,
    vpa: &'a Vpa,
    sizing: Arc<Sizing>,
    remembered: PodMemory,
    /// Whether the need is great enough, or the pod old enough, to justify a disruption.
    worth_disrupting: bool,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(
        pod: &'a Pod,
        vpa: &'a Vpa,
        sizing: Arc<Sizing>,
        priority: PodPriority,
        remembered: PodMemory,
        settings: &UpdaterSettings,
        now: Timestamp,
    ) -> Option<Self> {
        if remembered.evicted || matches!(remembered.in_pass, Attempt::Finished | Attempt::Restarted) {
            return None;
        }
        let mut quick_kills = pod.kills.iter().filter(|kill| {
            kill.ran_for < settings.quick_oom_threshold
                && pod.shape.container(&kill.container).is_some_and(|container| !container.injected)
                && !vpa.spec.policy(&kill.container).is_off()
        });
        let quick_oom = quick_kills.clone().next().is_some();
        let is_starved = quick_kills.any(|kill| {
            let mut sized = sizing.beside(&pod.shape).filter(|(container, _)| container.name == kill.container);
            let memory = |it: &Requirements| it.requests.amount(&Resource::Memory);
            kill.is_down && sized.any(|(container, sized)| memory(sized) > memory(container.current()))
        });
        let urgent = if quick_oom { priority.resource_diff != 0.0 } else { priority.outside_recommended_range };
        let drifted = priority.resource_diff >= settings.update_threshold;
        let is_old = pod.started.is_some_and(|started| now.since(started) >= settings.lifetime_threshold);
        let worth_disrupting = urgent || is_old;
        (urgent || drifted).then_some(Self { pod, priority, is_starved, vpa, sizing, remembered, worth_disrupting })
    }

    /// What its own state allows. The limits that it shares with other pods come afterwards.
    pub(super) fn action(&self, observed: Observed<'_>, sizer: &mut Sizer<'a>) -> Result<Action, Hold> {
        if !self.sizing.differs_from(&self.pod.shape, Container::current) {
            return Err(Hold::SameResources);
        }
        if self.outruns_the_recommender() {
            return Err(Hold::NewPolicy);
        }
        let action = match self.vpa.spec.mode() {
            UpdateMode::InPlace | UpdateMode::InPlaceOrRecreate if self.pod.phase == Phase::Pending => {
                Err(Hold::Pending)
            }
            UpdateMode::InPlace => self.in_place(),
            UpdateMode::InPlaceOrRecreate => self.in_place_or_recreate(observed.now),
            _ => Ok(Action::Evict),
        }?;
        match action {
            // Too little may be known of a young pod to be sure that a lower limit will not kill it.
            Action::Resize { restarts: false } if self.worth_disrupting || !self.lowers_a_memory_limit() => Ok(action),
            _ if !self.worth_disrupting => Err(Hold::TooYoung),
            _ if !self.meets_eviction_requirements() => Err(Hold::EvictionRequirements),
            _ if !observed.webhook_is_alive => Err(Hold::NoWebhook),
            Action::Evict if !sizer.replacement_differs(self.pod) => Err(Hold::SameResources),
            _ => Ok(action),
        }
    }

    pub(super) fn into_update(self, action: Action) -> Update {
        Update { pod: self.pod.clone(), action, sizing: self.sizing, priority: self.priority }
    }

    fn in_place(&self) -> Result<Action, Hold> {
        let infeasible_spec = self.pod.resize == Some(ResizeState::Infeasible);
        let lower_than_spec = || self.sizing.beside(&self.pod.shape).any(|(has, new)| is_lower(new, &has.spec));
        let lower_than = |refused: &Sizing| {
            self.sizing
                .containers
                .iter()
                .zip(&refused.containers)
                .any(|(new, old)| is_lower(&new.resources, &old.resources))
        };
        if self.remembered.in_pass == Attempt::ResizeRefused {
            Err(Hold::ResizeRefused)
        } else if (infeasible_spec && !lower_than_spec())
            || self.remembered.infeasible.as_deref().is_some_and(|refused| !lower_than(refused))
        {
            Err(Hold::Infeasible)
        } else if self.is_already_asked_for() {
            Err(Hold::Resizing)
        } else {
            Ok(self.resize())
        }
    }

    fn in_place_or_recreate(&self, now: Timestamp) -> Result<Action, Hold> {
        let timeout = match self.pod.resize {
            _ if self.remembered.in_pass == Attempt::ResizeRefused => return Ok(Action::Evict),
            Some(ResizeState::Infeasible | ResizeState::Failed) => return Ok(Action::Evict),
            Some(ResizeState::Deferred) => DEFERRED_TIMEOUT,
            Some(ResizeState::InProgress) => IN_PROGRESS_TIMEOUT,
            None if self.is_already_asked_for() => IN_PROGRESS_TIMEOUT,
            None => return Ok(self.resize()),
        };
        let overdue = self.remembered.resizing_since.is_some_and(|since| now.since(since) > timeout);
        if overdue { Ok(Action::Evict) } else { Err(Hold::Resizing) }
    }

    fn is_already_asked_for(&self) -> bool {
        !self.sizing.differs_from(&self.pod.shape, |container| &container.spec)
    }

    fn resize(&self) -> Action {
        let restarts = self.sizing.beside(&self.pod.shape).any(|(container, new)| {
            container.restarts_for.iter().any(|resource| {
                let changes = |new: &ResourceList, old: &ResourceList| {
                    new.amount(resource).is_some_and(|amount| old.amount(resource) != Some(amount))
                };
                changes(&new.requests, &container.current().requests)
                    || changes(&new.limits, &container.current().limits)
            })
        });
        Action::Resize { restarts }
    }

    /// Whether a `maxAllowed` that the recommender has yet to see would lower a memory limit. Only its next status says
    /// whether usage is above that.
    fn outruns_the_recommender(&self) -> bool {
        self.vpa.status.observed_generation.is_some_and(|seen| seen < self.vpa.generation)
            && self.sizing.containers.iter().any(|sized| sized.caps.contains(&(Resource::Memory, Cap::MaxAllowed)))
            && self.lowers_a_memory_limit()
    }

    fn lowers_a_memory_limit(&self) -> bool {
        self.sizing.beside(&self.pod.shape).any(|(container, new)| {
            let [new, old] = [new, container.current()].map(|it| it.limits.positive(&Resource::Memory));
            new.is_some_and(|new| old.is_none_or(|old| new < old))
        })
    }

    fn meets_eviction_requirements(&self) -> bool {
        let requirements = self.vpa.spec.update_policy.iter().flat_map(|policy| &policy.eviction_requirements);
        self.sizing.beside(&self.pod.shape).any(|(container, new)| {
            let requests = &container.current().requests;
            let lacks_a_request = Resource::SCALED.iter().any(|resource| requests.get(resource).is_none());
            lacks_a_request
                || requirements.clone().all(|requirement| {
                    let direction = match requirement.change_requirement {
                        ChangeRequirement::TargetHigherThanRequests => std::cmp::Ordering::Greater,
                        ChangeRequirement::TargetLowerThanRequests => std::cmp::Ordering::Less,
                    };
                    let change = |resource| Some(new.requests.amount(resource)?.cmp(&requests.amount(resource)?));
                    requirement.resources.iter().any(|resource| change(resource) == Some(direction))
                })
        })
    }
}

fn is_lower(new: &Requirements, old: &Requirements) -> bool {
    new.requests.iter().any(|(resource, new)| old.requests.get(resource).is_some_and(|old| new < old))
}
