//! A decision's inputs as one serialisable value.

use std::collections::VecDeque;
use std::sync::Arc;

use core_types::{Cloud, Expander, ExpanderContext, ExpansionOption, Name, Object, Pod, PodShape, Timestamp};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::memory::Memory;
use crate::scale_up::Answer;
use crate::{Cluster, ExpanderError, Plan, Planner, Plugins, Processors, Settings};

/// The format that this program writes.
const VERSION: u32 = 1;

/// All that one decision was made from: the model, the settings and seed, what was remembered, the time, and the
/// expanders' answers. It holds no environment value, argument or credential.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    version: u32,
    now: Timestamp,
    settings: Settings,
    cloud: Cloud,
    memory: Memory,
    answers: Vec<Answer>,
    objects: Vec<Object>,
    /// Each shape once, with its pods.
    pods: Vec<(Arc<PodShape>, Vec<Pod>)>,
}

/// A recording that cannot be replayed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// A later release wrote it.
    #[error("the snapshot has format version {0}, and this program reads up to {VERSION}")]
    Version(u32),
    /// Its settings name expanders wrongly.
    #[error(transparent)]
    Expander(#[from] ExpanderError),
}

impl Recording {
    /// Records what `planner` is about to decide from. Follow the decision with [`with_answers`](Self::with_answers).
    pub fn capture(planner: &mut Planner, cluster: &Cluster, cloud: &Cloud, now: Timestamp) -> Self {
        // A decision that merely repeats an earlier one would not be made from this.
        planner.rest = None;
        let (mut objects, mut pods, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
        let mut all: Vec<Object> = cluster.objects().collect();
        all.sort_by_cached_key(Object::key);
        let no_shape = Arc::<PodShape>::default();
        for object in all {
            let Object::Pod(pod) = object else {
                objects.push(object);
                continue;
            };
            let position = *positions.entry(Arc::as_ptr(&pod.shape)).or_insert(pods.len());
            if position == pods.len() {
                pods.push((pod.shape.clone(), Vec::new()));
            }
            pods[position].1.push(Pod { shape: no_shape.clone(), ..pod });
        }
        let (settings, memory) = (planner.settings.clone(), planner.memory.clone());
        Self { version: VERSION, now, settings, cloud: cloud.clone(), memory, answers: Vec::new(), objects, pods }
    }

    /// Adds what the expanders answered in `planner`'s latest decision.
    pub fn with_answers(self, planner: &Planner) -> Self {
        Self { answers: planner.processors.chain.answers.clone(), ..self }
    }

    /// Makes the decision again, with the recorded answers in place of every expander. Pass any other custom processors.
    pub fn replay(self, mut plugins: Plugins) -> Result<Replay, ReplayError> {
        if self.version > VERSION {
            return Err(ReplayError::Version(self.version));
        }
        let recorded = |name: &Name| {
            let answers =
                self.answers.iter().filter(|answer| answer.expander == *name).map(|it| it.kept.clone()).collect();
            Box::new(Recorded { name: name.clone(), answers }) as Box<dyn Expander>
        };
        plugins.expanders = self.settings.scale_up.expanders.iter().map(recorded).collect();
        let mut cluster = Cluster::new(&self.settings);
        cluster.extend(self.objects);
        for (shape, pods) in self.pods {
            cluster.extend(pods.into_iter().map(|pod| Pod { shape: shape.clone(), ..pod }));
        }
        let processors = Processors::new(&self.settings, plugins)?;
        let mut planner = Planner::new(self.settings, processors);
        planner.memory = self.memory;
        let plan = planner.decide(&mut cluster, &self.cloud, self.now);
        Ok(Replay { plan, planner, cluster, cloud: self.cloud })
    }
}

/// A decision made again.
pub struct Replay {
    /// The decision.
    pub plan: Plan,
    /// The planner that made it.
    pub planner: Planner,
    /// The cluster as it was.
    pub cluster: Cluster,
    /// The groups as they were.
    pub cloud: Cloud,
}

struct Recorded {
    name: Name,
    answers: VecDeque<Vec<Name>>,
}

impl Expander for Recorded {
    fn name(&self) -> &str {
        &self.name
    }

    fn best_options(&mut self, mut options: Vec<ExpansionOption>, _: &mut ExpanderContext) -> Vec<ExpansionOption> {
        if let Some(kept) = self.answers.pop_front() {
            options.retain(|option| kept.contains(&option.group));
        }
        options
    }
}
