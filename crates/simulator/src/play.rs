//! Moves the world and the autoscaler through time together.

use core_types::Timestamp;
use planner::Settings;

use crate::daemon::{Crash, Daemon, Observer};
use crate::faults::Faults;
use crate::score::Scorer;
use crate::world::World;
use crate::{Decider, Run, Scenario};

/// Plays `scenario` against `decider`, which was made with `settings`. `progress` is told the share that is done.
pub fn simulate(scenario: &Scenario, settings: &Settings, decider: impl Decider, progress: impl FnMut(f64)) -> Run {
    let mut decider = Some(decider);
    // Without faults the first process lasts to the end.
    let start = || Ok::<_, std::convert::Infallible>(decider.take());
    let Ok((run, _)) = play(scenario, settings, Faults::none(), start, &mut (), progress);
    run
}

/// Calls `start` for the first process, and after each crash. Returns the world as it ends, too.
pub(crate) fn play<'a, D: Decider, E>(
    scenario: &'a Scenario,
    settings: &Settings,
    mut faults: Faults,
    mut start: impl FnMut() -> Result<Option<D>, E>,
    observer: &mut impl Observer,
    mut progress: impl FnMut(f64),
) -> Result<(Run, World<'a>), E> {
    let mut world = World::new(scenario, settings);
    let mut scorer = Scorer::new(scenario);
    let (outset, end) = (world.now, scenario.start + scenario.duration);
    let (mut daemon, mut next_start) = (None, outset);
    loop {
        if next_start <= world.now {
            daemon = start()?.map(|decider| Daemon::start(decider, settings, &mut world));
            next_start = Timestamp::MAX;
        }
        scorer.read_news(&mut world);
        if let Some(Err(Crash(restart))) =
            daemon.as_mut().map(|it| it.run(&mut world, &mut faults, &mut (&mut scorer, &mut *observer)))
        {
            (daemon, next_start) = (None, restart);
        }
        let next = daemon.as_ref().map_or(next_start, Daemon::next_due).min(world.next_due()).min(end);
        scorer.pass_time(&mut world, next);
        progress(next.since(outset).div_duration_f64(end.since(outset)));
        if next == end {
            world.now = end;
            return Ok((scorer.finish(&world), world));
        }
        world.advance(next);
    }
}
