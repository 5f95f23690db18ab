//! An autoscaler that updates pods annotated `example.com/update-last` only after their siblings.
//!
//! ```sh
//! cargo run --example priority_processor -- vpa --kubeconfig ~/.kube/config --dry-run
//! ```

use std::process::ExitCode;

use autoscaler::Autoscaler;
use autoscaler::vpa_priority::{DefaultPriorityProcessor, Pod, PodPriority, PriorityProcessor, Recommendation, Vpa};

const UPDATE_LAST: &str = "example.com/update-last";

struct LeadersLast;

impl PriorityProcessor for LeadersLast {
    fn update_priority(&self, pod: &Pod, vpa: &Vpa, recommendation: &Recommendation) -> PodPriority {
        let usual = DefaultPriorityProcessor.update_priority(pod, vpa, recommendation);
        if pod.annotations.contains(UPDATE_LAST) {
            // Just enough to pass the default --pod-update-threshold.
            PodPriority { scale_up: false, resource_diff: usual.resource_diff.min(0.1), ..usual }
        } else {
            usual
        }
    }

    fn annotations(&self) -> &[&str] {
        &[UPDATE_LAST]
    }
}

fn main() -> ExitCode {
    Autoscaler::new().priority_processor(LeadersLast).run()
}
