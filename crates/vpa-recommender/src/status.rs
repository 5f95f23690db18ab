//! A VPA's status, from its target's history.

use std::sync::Arc;

use core_types::{MIB, Phase, Timestamp};
use vpa_priority::{
    Condition, Container, ContainerRecommendation, Namespace, NodeSizes, PodShape, Recommendation, Requirements,
    Resource, ResourceList, Status, TargetError, Vpa,
};

use crate::Recommender;
use crate::estimate::{estimate, round_up};

const OURS: [&str; 4] =
    [Condition::PROVIDED, Condition::NO_PODS, Condition::UNSUPPORTED, Condition::MEMORY_ABOVE_TARGET];

impl Recommender {
    /// What a VPA's containers should have, within its policy. Absent while nothing is known of their usage.
    pub fn recommend(&self, vpa: &Vpa) -> Option<Recommendation> {
        let settings = &self.settings;
        let maxima = Resource::SCALED.into_iter().zip([settings.cpu.max_allowed, settings.memory.max_allowed]);
        let default_max: ResourceList = maxima.filter_map(|(resource, max)| Some((resource, max?))).collect();
        let scaled = self.histories(vpa)?.iter().filter(|(name, _)| !vpa.spec.policy(name).is_off());
        let count = scaled.clone().count();
        let containers = scaled.map(|(name, history)| {
            let whole_cores = settings.integer_cpu
                && vpa.annotations.has(&format!("vpa-post-processor.kubernetes.io/{name}_integerCPU"), "true");
            let policy = vpa.spec.policy(name);
            let mut recommended = estimate(history, policy, count, whole_cores, settings);
            recommended.cap_to_policy(policy, &default_max);
            ContainerRecommendation { container_name: name.clone(), ..recommended }
        });
        Some(Recommendation { containers: containers.filter(|container| !container.target.is_empty()).collect() })
    }

    /// The status that a VPA should have, unless its target has yet to be read. `nodes` is the room for its pods.
    pub fn status(&self, vpa: &Vpa, namespace: &Namespace, nodes: &NodeSizes, now: Timestamp) -> Option<Status> {
        let target = namespace.target_of(vpa);
        if let Err(TargetError::Pending(_)) = target {
            return None;
        }
        let mut pods = target.as_ref().map(|target| namespace.pods_of(target)).unwrap_or_default();
        let newest = pods.iter().max_by_key(|pod| pod.created).map(|pod| pod.shape.clone());
        pods.retain(|pod| pod.phase != Phase::Finished);

        let mut conditions = Vec::new();
        let recommendation = match self.recommend(vpa).filter(|_| vpa.invalid.is_none()) {
            Some(mut recommendation) => {
                let shape = newest.or_else(|| self.last_shape(vpa));
                let shape = shape.unwrap_or_else(|| presumed_shape(vpa, &recommendation).into());
                nodes.fit(&mut recommendation, vpa, &shape);
                conditions.extend(self.memory_above_target(vpa, &recommendation));
                Some(recommendation).filter(|recommendation| !recommendation.containers.is_empty())
            }
            // Knowing nothing is no reason to withdraw an earlier answer to the same question.
            None if vpa.invalid.is_some()
                || vpa.status.observed_generation.is_none_or(|seen| seen == vpa.generation) =>
            {
                conditions.extend(vpa.status.holding(Condition::MEMORY_ABOVE_TARGET).cloned());
                vpa.status.recommendation.clone().filter(|recommendation| !recommendation.containers.is_empty())
            }
            None => None,
        };

        let no_pods = |kind, holds| Condition::new(kind, holds, "NoPodsMatched", "No pods match this VPA object");
        conditions.extend(pods.is_empty().then(|| no_pods(Condition::NO_PODS, true)));
        conditions.push(match recommendation {
            None if pods.is_empty() => no_pods(Condition::PROVIDED, false),
            _ => Condition::new(Condition::PROVIDED, recommendation.is_some(), "", ""),
        });
        conditions.extend(unsupported(vpa, target.err()));
        Some(Status {
            recommendation,
            conditions: stamped(conditions, vpa, now),
            observed_generation: Some(vpa.generation),
        })
    }

    fn last_shape(&self, vpa: &Vpa) -> Option<Arc<PodShape>> {
        self.histories(vpa)?.values().find_map(|history| history.shape.clone())
    }

    fn memory_above_target(&self, vpa: &Vpa, recommendation: &Recommendation) -> Option<Condition> {
        let histories = self.histories(vpa)?;
        Condition::memory_above_target(recommendation.containers.iter().filter_map(|container| {
            let peak = histories.get(&container.container_name)?.lately.peak();
            let above = peak > container.target.amount(&Resource::Memory)?;
            above.then(|| (&container.container_name, Resource::Memory.quantity(round_up(peak, MIB))))
        }))
    }
}

/// For a workload of which no pod has been seen: the recommended containers, asking for what is already published.
fn presumed_shape(vpa: &Vpa, recommendation: &Recommendation) -> PodShape {
    let containers = recommendation.containers.iter().map(|container| {
        let name = container.container_name.clone();
        let published = vpa.status.recommendation.as_ref().and_then(|it| it.container(&name));
        let requests = published.map(|it| it.target.clone()).unwrap_or_default();
        Container { name, spec: Requirements { requests, ..Requirements::default() }, ..Container::default() }
    });
    PodShape { containers: containers.collect(), ..PodShape::default() }
}

fn unsupported(vpa: &Vpa, target: Option<TargetError>) -> Option<Condition> {
    let (reason, message) = match (&vpa.invalid, target, &vpa.spec.unsupported[..]) {
        (Some(invalid), ..) => ("InvalidSpec", invalid.to_string()),
        (None, Some(target), _) => ("UnusableTarget", target.to_string()),
        (None, None, []) => return None,
        (None, None, fields) => ("IgnoredFields", format!("not supported, and ignored: {}", fields.join(", "))),
    };
    Some(Condition::new(Condition::UNSUPPORTED, true, reason, message))
}

/// Dates our conditions, and keeps those that others have set.
fn stamped(mut conditions: Vec<Condition>, vpa: &Vpa, now: Timestamp) -> Vec<Condition> {
    for condition in &mut conditions {
        let same =
            vpa.status.conditions.iter().find(|old| old.kind == condition.kind && old.status == condition.status);
        let since = same.and_then(|old| old.last_transition_time);
        condition.last_transition_time = since.or(Some(Timestamp::from_seconds(now.seconds())));
        condition.observed_generation = Some(vpa.generation);
    }
    conditions.extend(vpa.status.conditions.iter().filter(|old| !OURS.contains(&old.kind.as_str())).cloned());
    conditions.sort_by(|a, b| a.kind.cmp(&b.kind));
    conditions
}
