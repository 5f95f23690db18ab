use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Lets another thread tell a planner that a pod is waiting, so that a decision puts off its search for replacements.
#[derive(Clone, Debug, Default)]
pub struct Interruption(Arc<AtomicBool>);

impl Interruption {
    /// Call it after passing the pod on to the deciding thread.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Call it before taking in the pods that have been passed on.
    pub fn lower(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
