use core_types::{Cloud, Timestamp};
use planner::{Cluster, Outcome, Plan, Planner, Progress};

/// What a simulation drives: a [`Planner`], or something of your own around one.
pub trait Decider {
    /// As [`Planner::set_wall_clock`].
    fn set_wall_clock(&mut self, date: Timestamp, now: Timestamp);

    /// As [`Planner::decide`].
    fn decide(&mut self, cluster: &mut Cluster, cloud: &Cloud, now: Timestamp) -> Plan;

    /// As [`Planner::advance`].
    fn advance(&mut self, cluster: &Cluster, now: Timestamp) -> Progress;

    /// As [`Planner::record`].
    fn record(&mut self, outcome: Outcome, now: Timestamp);

    /// As [`Planner::is_at_work`].
    fn is_at_work(&self) -> bool;
}

impl Decider for Planner {
    fn set_wall_clock(&mut self, date: Timestamp, now: Timestamp) {
        Planner::set_wall_clock(self, date, now);
    }

    fn decide(&mut self, cluster: &mut Cluster, cloud: &Cloud, now: Timestamp) -> Plan {
        Planner::decide(self, cluster, cloud, now)
    }

    fn advance(&mut self, cluster: &Cluster, now: Timestamp) -> Progress {
        Planner::advance(self, cluster, now)
    }

    fn record(&mut self, outcome: Outcome, now: Timestamp) {
        Planner::record(self, outcome, now);
    }

    fn is_at_work(&self) -> bool {
        Planner::is_at_work(self)
    }
}
