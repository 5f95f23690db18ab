//! End-to-end tests: the built program against real etcd, kube-apiserver and kube-scheduler. Run them with `hack/test`.

mod agreement;
mod command_line;
mod daemons;
mod examples;
mod federation;
mod harness;
mod node_churn;
mod node_faults;
mod nodes;
mod packaging;
mod plan;
mod providers;
mod simulate;
mod vertical;
