//! Plays the autoscaler against a simulated cluster in virtual time.
//!
//! ```no_run
//! use planner::{Planner, Plugins, Processors, Settings};
//! use simulator::{ReadOptions, Report, Scenario, simulate};
//!
//! let scenario = Scenario::demo(ReadOptions::default())?;
//! let settings = Settings::default();
//! let planner = Planner::new(settings.clone(), Processors::new(&settings, Plugins::default())?);
//! let run = simulate(&scenario, &settings, planner, |_share_done| {});
//! println!("{}", Report::new(&scenario, [("defaults".into(), run)]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The cluster has its own workload and budget controllers, Eviction API and scheduler, none of which knows what the
//! autoscaler intends. Every plan goes through [`planner::checker`]. A [`Trial`] adds faults, and judges the outcome.

mod agenda;
mod cloud;
mod daemon;
mod decider;
mod faults;
mod play;
mod report;
mod scenario;
mod score;
mod trial;
mod world;

pub use cloud::{SimulatedCloud, SimulatedGroup};
pub use decider::Decider;
pub use play::simulate;
pub use report::{LabelledRun, Report};
pub use scenario::{ReadOptions, Scenario};
pub use score::{GroupTotals, JournalEntry, Run, Sample, Summary, Topic, Waits};
pub use trial::{Exposure, Trial, Verdict, Violation};
