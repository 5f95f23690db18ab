//! Replaces nodes with cheaper ones, one move at a time.

mod attempt;
mod dead_ends;
mod outlets;
mod rehearsal;
mod search;

use std::collections::BTreeMap;
use std::time::Duration;

use attempt::Attempt;
use core_types::{Name, Timestamp};
use dead_ends::DeadEnds;
pub(crate) use search::{Move, Search};
use serde::{Deserialize, Serialize};

use crate::outbox::Outbox;
use crate::scale_down::{Exceptions, Ground, Survey, Timers};
use crate::{Notice, Now, Replacement};

const SEARCH_INTERVAL: Duration = Duration::from_mins(5);
/// For clusters that take several searches to go round.
const SHORT_SEARCH_INTERVAL: Duration = Duration::from_mins(1);
const FIRST_BACKOFF: Duration = Duration::from_mins(10);
const LONGEST_BACKOFF: Duration = Duration::from_hours(24);

/// What the searches remember of one node.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Standing {
    /// Since when it has been part of some move that saves enough.
    candidate_since: Option<Timestamp>,
    /// When it last had its turn.
    tried_at: Timestamp,
}

type Standings = BTreeMap<Name, Standing>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Consolidation {
    standings: Standings,
    #[serde(skip)]
    dead_ends: DeadEnds,
    next_search: Timestamp,
    attempt: Option<Attempt>,
    /// The latest failure, and the pause after it.
    backoff: Option<(Timestamp, Duration)>,
}

impl Consolidation {
    pub(crate) fn replacement(&self) -> Option<&Replacement> {
        self.attempt.as_ref().map(|attempt| &attempt.replacement)
    }

    pub(crate) fn without_attempt(self) -> Self {
        Self { attempt: None, ..self }
    }

    /// Follows the attempt under way, and says how scale-down is to treat its nodes.
    pub(crate) fn follow(&mut self, ground: Ground<'_>, timers: &mut Timers, outbox: &mut Outbox) -> Exceptions {
        match self.attempt.as_mut().map(|attempt| attempt.follow(ground)) {
            None => {}
            Some(Ok(Some(exceptions))) => return exceptions,
            Some(Ok(None)) => {
                self.attempt.take().into_iter().for_each(|done| outbox.tell(Notice::Replaced(done.replacement)));
                self.next_search = ground.now.time();
                ground.now.reached(ground.now.time() + Duration::from_secs(1));
            }
            Some(Err(cause)) => self.give_up(cause, timers, outbox, ground.now),
        }
        Exceptions::default()
    }

    /// Gives the attempt up if `survey` finds that its old nodes can no longer go, and then keeps them all.
    pub(crate) fn review(&mut self, survey: &mut Survey<'_>, timers: &mut Timers, outbox: &mut Outbox, now: &Now) {
        if let Some(Err(cause)) = self.attempt.as_mut().map(|attempt| attempt.review(survey)) {
            survey.keep_replaced(&cause, timers);
            self.give_up(cause, timers, outbox, now);
        }
    }

    /// Gives the attempt up if it involves `node`, whose removal has failed.
    pub(crate) fn removal_failed(
        &mut self,
        node: &Name,
        cause: &str,
        timers: &mut Timers,
        outbox: &mut Outbox,
        now: &Now,
    ) {
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.replacement.nodes.contains(node)) {
            // They may hold evicted pods by now, which are not to be evicted again at once.
            attempt.arrivals.clear();
            self.give_up(format!("node {node} stays: {cause}"), timers, outbox, now);
        }
    }

    pub(crate) fn give_up(&mut self, cause: String, timers: &mut Timers, outbox: &mut Outbox, now: &Now) {
        let Some(Attempt { replacement, arrivals, reused, .. }) = self.attempt.take() else { return };
        // Scale-down takes the new nodes back as soon as it finds them unneeded.
        timers.unneeded_since.retain(|node, _| !replacement.nodes.contains(node));
        timers.unneeded_since.extend(arrivals.into_iter().skip(reused).map(|(node, _)| (node, Timestamp::EPOCH)));
        let recent = self.backoff.filter(|(at, _)| now.time().since(*at) < 2 * LONGEST_BACKOFF);
        let pause = recent.map_or(FIRST_BACKOFF, |(_, pause)| (2 * pause).min(LONGEST_BACKOFF));
        self.backoff = Some((now.time(), pause));
        self.next_search = now.time() + pause;
        self.standings.clear();
        outbox.tell(Notice::NotReplaced { replacement, cause });
    }

    /// Whether it is time to look for a move.
    pub(crate) fn is_due(&self, now: &Now) -> bool {
        self.attempt.is_none() && now.reached(self.next_search)
    }

    /// Looks for moves, and returns the best of those whose nodes have all been candidates for long enough.
    pub(crate) fn search(&mut self, search: Search<'_, '_>, may_start: bool) -> Option<Move> {
        let Ground { settings, now, .. } = search.ground;
        let interval = if search.survey.in_use.len() > search::POOL { SHORT_SEARCH_INTERVAL } else { SEARCH_INTERVAL };
        let (moves, standings) = search.run(&self.standings, &mut self.dead_ends).ok()?;
        self.standings = standings;
        self.next_search = now.time() + interval.min(settings.groups.unneeded_time);
        now.reached(self.next_search);
        let is_ripe = |found: &Move| {
            found.sources.iter().all(|(node, unneeded_time)| {
                let since = self.standings.get(node).and_then(|standing| standing.candidate_since);
                since.is_some_and(|since| now.waited(since + *unneeded_time))
            })
        };
        moves.into_iter().filter(|_| may_start).find(is_ripe)
    }

    /// Notes that the new nodes of `chosen` have been asked for.
    pub(crate) fn begin(&mut self, chosen: Move, outbox: &mut Outbox, now: &Now) {
        outbox.tell(Notice::Replacing(chosen.replacement.clone()));
        self.attempt = Some(Attempt::new(chosen, now));
        now.reached(now.time() + Duration::from_secs(1));
    }
}
