//! The controller's metrics, and its health.

use std::collections::HashMap;

use federation_hpa::{MemberState, Status};
use kube_edge::ApiError;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, IntGaugeVec, Registry, exponential_buckets};

use super::now;
use crate::metrics::Family;

const STUCK_AFTER_SECONDS: i64 = 60;
const RESULTS: [&str; 3] = ["ok", "conflict", "error"];

pub(super) struct Metrics {
    pub(super) hub_in_sync: IntGauge,
    pub(super) reconciles: Histogram,
    leader: IntGauge,
    last_activity: IntGauge,
    objects: IntGauge,
    unmanaged: IntGauge,
    overshoot: IntGauge,
    shares: IntGaugeVec,
    member_up: IntGaugeVec,
    writes: IntCounterVec,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let family = Family(registry, "federation");
        let gauge = |name, help| family.register(name, help, IntGauge::with_opts);
        let buckets = exponential_buckets(1e-5, 4.0, 8)?;
        let histogram = |options| Histogram::with_opts(HistogramOpts::from(options).buckets(buckets));
        Ok(Self {
            hub_in_sync: gauge("hub_in_sync", "1 while the watch of federated HPAs is up to date.")?,
            reconciles: family.register(
                "reconcile_duration_seconds",
                "Time to decide about one federated HPA.",
                histogram,
            )?,
            leader: gauge("leader", "1 in the replica that acts.")?,
            last_activity: gauge("last_activity_timestamp_seconds", "When the control loop last turned.")?,
            objects: gauge("federated_hpas", "Federated HPAs.")?,
            unmanaged: gauge("unmanaged_replicas", "Replicas that no share covers.")?,
            overshoot: gauge(
                "possible_overshoot_replicas",
                "By how much members' maxima may exceed the federated ones.",
            )?,
            shares: family.gauge("shares", "Rows of all federated HPAs' statuses.", &["state"])?,
            member_up: family.gauge("member_up", "1 while the member answers.", &["member"])?,
            writes: family.counter(
                "writes_total",
                "Writes to each member, and with no member to the hub.",
                &["member", "result"],
            )?,
        })
    }

    /// A restart cures no fault of a cluster, so only a loop that has stopped turning is unhealthy.
    pub(super) fn check(&self) -> Result<(), String> {
        let idle = now().seconds() - self.last_activity.get();
        if self.leader.get() == 1 && idle > STUCK_AFTER_SECONDS {
            Err(format!("no activity for {idle} s"))
        } else {
            Ok(())
        }
    }

    pub(super) fn count_write(&self, member: &str, outcome: &Result<(), ApiError>) {
        let [ok, conflict, error] = RESULTS;
        let result =
            outcome.as_ref().map_or_else(|failure| if failure.is_conflict() { conflict } else { error }, |()| ok);
        self.writes.with_label_values(&[member, result]).inc();
    }

    pub(super) fn survey<'a>(
        &self,
        statuses: impl ExactSizeIterator<Item = &'a Status>,
        members: impl Iterator<Item = (&'a str, bool)>,
    ) {
        self.last_activity.set(now().seconds());
        self.leader.set(1);
        self.objects.set(statuses.len() as i64);
        let (mut unmanaged, mut overshoot, mut states) = (0_i64, 0_i64, HashMap::<MemberState, i64>::new());
        for status in statuses {
            unmanaged = unmanaged.saturating_add_unsigned(status.unmanaged_replicas);
            overshoot = overshoot.saturating_add_unsigned(status.possible_overshoot);
            status.members.iter().for_each(|row| *states.entry(row.state).or_default() += 1);
        }
        self.unmanaged.set(unmanaged);
        self.overshoot.set(overshoot);
        self.shares.reset();
        states.into_iter().for_each(|(state, count)| self.shares.with_label_values(&[format!("{state:?}")]).set(count));
        members.for_each(|(member, answers)| self.member_up.with_label_values(&[member]).set(answers.into()));
    }

    pub(super) fn forget(&self, member: &str) {
        self.member_up.remove_label_values(&[member]).ok();
        RESULTS.iter().for_each(|result| drop(self.writes.remove_label_values(&[member, result])));
    }
}
