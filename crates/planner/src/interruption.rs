use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Lets another thread tell a planner that a pod is waiting, so that a decision puts off its search for replacements.
#[derive(Clone, Debug, Default)]
pub struct Interruption(Arc<AtomicBool>);

impl Interruption {
    /// Holds until the end of the decision under way, or else of the next.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn lower(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
