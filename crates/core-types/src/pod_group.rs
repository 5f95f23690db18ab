use std::ops::{Deref, Range};
use std::sync::Arc;

use hashbrown::HashMap;

use crate::Pod;

/// One or more pods that differ in nothing that the scheduler reads, except labels unique to each.
///
/// Cloning and splitting copy no pod.
#[derive(Clone, Debug)]
pub struct PodGroup {
    pods: Arc<[Arc<Pod>]>,
    range: Range<usize>,
}

impl PodGroup {
    /// Sorts `pods` into groups by content, in order of first appearance.
    pub fn gather(pods: impl IntoIterator<Item = Arc<Pod>>) -> Vec<Self> {
        let mut groups: Vec<Vec<Arc<Pod>>> = Vec::new();
        let mut positions = HashMap::new();
        // Replicas usually share the shape itself, which saves hashing its content for each of them.
        let mut first_equal_shape = HashMap::new();
        let mut shapes = HashMap::new();
        for pod in pods {
            let address = Arc::as_ptr(&pod.shape);
            let shape = *first_equal_shape
                .entry(address)
                .or_insert_with(|| *shapes.entry(pod.shape.clone()).or_insert(address));
            let position = *positions.entry((shape, pod.claims.clone(), pod.only_node.clone())).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Vec::new());
            }
            groups[position].push(pod);
        }
        groups.into_iter().map(|pods| Self { range: 0..pods.len(), pods: pods.into() }).collect()
    }

    /// The first pod, which stands for all.
    #[inline]
    pub fn sample(&self) -> &Arc<Pod> {
        &self[0]
    }

    /// The first `count` pods and the rest, each absent if empty.
    pub fn split(&self, count: usize) -> (Option<Self>, Option<Self>) {
        let middle = self.range.start + count.min(self.len());
        let part = |range: Range<usize>| (!range.is_empty()).then(|| Self { pods: self.pods.clone(), range });
        (part(self.range.start..middle), part(middle..self.range.end))
    }
}

impl Deref for PodGroup {
    type Target = [Arc<Pod>];

    #[inline]
    fn deref(&self) -> &[Arc<Pod>] {
        &self.pods[self.range.clone()]
    }
}
