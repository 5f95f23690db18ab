//! The thread that owns the model and decides. It never waits for the network.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use core_types::{Cloud, CloudError, Timestamp};
use kube_edge::Leadership;
use planner::{Effect, Notice, Outcome, Planner, Progress, Recording};
use tokio::sync::oneshot;

use super::dispatch::Dispatcher;
use super::observe::{Batch, View};
use super::pace::{Pace, Turn};
use super::report::{Obstacle, Reporter};
use super::{now, steady_now};

/// How long messages are taken in at a stretch, so that no flood of them holds up a loop.
const LONGEST_INTAKE: Duration = Duration::from_millis(200);

pub(super) enum Message {
    Changed(Batch),
    Refreshed {
        reading: Result<Cloud, CloudError>,
        took: Duration,
    },
    Done {
        outcome: Outcome,
        at: Timestamp,
    },
    /// Asks for the inputs of the next decision.
    Record(oneshot::Sender<Recording>),
    Stop,
}

pub(super) struct Decider {
    planner: Planner,
    view: View,
    pace: Pace,
    leadership: Leadership,
    dispatcher: Dispatcher,
    reporter: Reporter,
    cloud: Option<Cloud>,
    cloud_failure: Option<CloudError>,
    /// When the work under way may next get further.
    advance_at: Option<Instant>,
    recording_for: Option<oneshot::Sender<Recording>>,
}

impl Decider {
    pub(super) fn new(
        planner: Planner,
        frequent_loops: bool,
        leadership: Leadership,
        dispatcher: Dispatcher,
        reporter: Reporter,
    ) -> Self {
        Self {
            view: View::new(planner.settings()),
            pace: Pace::new(planner.settings().scan_interval, frequent_loops, Instant::now()),
            planner,
            leadership,
            dispatcher,
            reporter,
            cloud: None,
            cloud_failure: None,
            advance_at: None,
            recording_for: None,
        }
    }

    /// Runs until [`Message::Stop`].
    pub(super) fn run(mut self, inbox: &Receiver<Message>) -> Dispatcher {
        loop {
            let first = match inbox.recv_timeout(self.work().saturating_duration_since(Instant::now())) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return self.dispatcher,
            };
            let began = Instant::now();
            self.planner.interruption().lower();
            for message in [first].into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Changed(batch) => self.changed(batch),
                    Message::Refreshed { reading, took } => self.refreshed(reading, took),
                    Message::Done { outcome, at } => {
                        self.reporter.outcome(&outcome);
                        self.planner.record(outcome, at);
                        self.advance_at = Some(began);
                    }
                    Message::Record(reply) => {
                        self.recording_for = Some(reply);
                        self.pace.hurry(began);
                    }
                    Message::Stop => return self.dispatcher,
                }
                if began.elapsed() > LONGEST_INTAKE {
                    break;
                }
            }
        }
    }

    fn changed(&mut self, batch: Batch) {
        let (now, was_current, at_work) = (Instant::now(), self.view.is_current(), self.planner.is_at_work());
        self.view.apply(batch, |effect| {
            match effect {
                Effect::Unchanged => return,
                // What a list finds has been there for a while.
                Effect::PodPending if was_current => self.pace.pod_pending(now),
                Effect::Urgent if was_current => self.pace.hurry(now),
                _ => {}
            }
            if at_work {
                self.advance_at = Some(now);
            }
        });
        match (was_current, self.view.is_current()) {
            (false, true) => self.pace.hurry(now),
            // From here on, not even a pause would be heeded.
            (true, false) => self.dispatcher.call_off_evictions(),
            _ => {}
        }
    }

    fn refreshed(&mut self, reading: Result<Cloud, CloudError>, took: Duration) {
        self.reporter.refreshed(took);
        self.pace.refreshed(Instant::now());
        match reading {
            Ok(cloud) => (self.cloud, self.cloud_failure) = (Some(cloud), None),
            Err(error) => self.cloud_failure = Some(error),
        }
    }

    /// Does one thing that is due, and says when to come back.
    fn work(&mut self) -> Instant {
        let began = Instant::now();
        self.planner.set_wall_clock(now(), steady_now());
        let advance_at = self.advance_at.filter(|_| self.cloud.is_some() && self.blindness().is_none());
        match self.pace.turn(began, self.view.is_current()) {
            Turn::Refresh => self.dispatcher.refresh(&self.view.cluster, &self.planner.settings().groups),
            Turn::Decide { gathering } => {
                self.reporter.loop_began(began);
                let obstacle = self.decide(gathering).err();
                self.reporter.loop_ended(began, obstacle);
                self.pace.looped(began, Instant::now());
            }
            Turn::Wait(_) if advance_at.is_some_and(|at| at <= began) => {
                let progress = self.planner.advance(&self.view.cluster, steady_now());
                self.proceed(&progress);
            }
            Turn::Wait(until) => return advance_at.map_or(until, |at| at.min(until)),
        }
        began
    }

    /// Why nothing may be decided or done now.
    fn blindness(&self) -> Option<Obstacle> {
        match self.view.failure() {
            Some(error) => Some(Obstacle::Watch(error.clone())),
            None if !self.view.is_current() => Some(Obstacle::Listing),
            None => (!self.leadership.is_certain()).then_some(Obstacle::Lease),
        }
    }

    /// With an earlier reading of the provider a decision is made even though the loop fails, so that drains go on.
    fn decide(&mut self, gathering: bool) -> Result<(), Obstacle> {
        self.blindness().map_or(Ok(()), Err)?;
        let failure = self.cloud_failure.clone().map(Obstacle::Provider);
        let Some(cloud) = &self.cloud else { return Err(failure.unwrap_or(Obstacle::FirstReading)) };
        let (cluster, at) = (&mut self.view.cluster, steady_now());
        self.planner.set_gathering(gathering);
        let recording =
            self.recording_for.take().map(|reply| (reply, Recording::capture(&mut self.planner, cluster, cloud, at)));
        let plan = self.planner.decide(cluster, cloud, at);
        if let Some((reply, recording)) = recording {
            reply.send(recording.with_answers(&self.planner)).ok();
        }
        self.proceed(&plan.progress);
        self.reporter.decided(&plan, &self.view.cluster);
        if let Some(at) = self.advance_at {
            self.pace.wake_at(at);
        }
        failure.map_or(Ok(()), Err)
    }

    fn proceed(&mut self, progress: &Progress) {
        self.dispatcher.carry_out(progress, &self.view.cluster);
        self.reporter.progressed(progress, &self.view.cluster);
        self.advance_at = Instant::now().checked_add(progress.next_run.since(steady_now()));
        if progress.notices.iter().any(Notice::opens_the_way) {
            self.pace.wake_at(Instant::now());
        }
    }
}
