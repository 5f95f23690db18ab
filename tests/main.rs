//! End-to-end tests: the built program against real etcd, kube-apiserver and kube-scheduler. Run them with `hack/test`.

mod agreement;
mod command_line;
mod federation;
#[allow(dead_code, unused_imports, reason = "the tests that use the rest are still to come")]
mod harness;
mod node_churn;
mod node_faults;
mod nodes;
mod plan;
mod simulate;
mod vertical;
