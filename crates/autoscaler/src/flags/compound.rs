//! The deciding flags whose values have a syntax of their own.

use std::{collections::BTreeMap, time::Duration};

use core_types::{GIB, Name};
use itertools::Itertools;
use planner::{Bounds, DisruptionWindow};

use super::{FlagValue, Spelling};

pub(super) const SECONDS: Spelling<Duration> = Spelling {
    placeholder: "SECONDS",
    parse: |text| Ok(Duration::from_secs(u32::parse(text)?.into())),
    show: |time| time.as_secs().to_string(),
};

pub(super) const POSITIVE_DURATION: Spelling<Duration> = Spelling {
    placeholder: Duration::PLACEHOLDER,
    parse: |text| Some(Duration::parse(text)?).filter(|time| !time.is_zero()).ok_or("expected more than 0s".into()),
    show: Duration::show,
};

pub(super) const PERCENTAGE: Spelling<f64> = Spelling {
    placeholder: "SHARE",
    parse: |text| {
        let share =
            text.strip_suffix('%').map_or_else(|| f64::parse(text), |hundredths| Ok(f64::parse(hundredths)? / 100.0));
        share
            .ok()
            .filter(|share| (0.0..1.0).contains(share))
            .ok_or("expected a share below 1, such as 0.1 or 10%".into())
    },
    show: f64::show,
};

pub(super) const CHAIN: Spelling<Vec<Name>> = Spelling {
    placeholder: "NAME,...",
    parse: |text| Ok(text.split(',').map(|name| name.trim().into()).collect()),
    show: |names| names.iter().join(","),
};

pub(super) const BIN_PACKING: Spelling<()> = Spelling {
    placeholder: "NAME",
    parse: |text| if text == "binpacking" { Ok(()) } else { Err("expected binpacking".into()) },
    show: |()| "binpacking".into(),
};

pub(super) const CORES: Spelling<Bounds> =
    Spelling { placeholder: "MIN:MAX", parse: |text| bounds(text, 1), show: |cores| show_bounds(cores, 1) };

pub(super) const GIBIBYTES: Spelling<Bounds> =
    Spelling { placeholder: "MIN:MAX", parse: |text| bounds(text, GIB), show: |bytes| show_bounds(bytes, GIB) };

fn bounds(text: &str, unit: i64) -> Result<Bounds, String> {
    // Saturating, because people write "no limit" as a row of nines.
    let amount = |text: &str| Some(text.trim().parse::<i64>().ok()?.saturating_mul(unit));
    let bounds = text.split_once(':').and_then(|(min, max)| Some(Bounds { min: amount(min)?, max: amount(max)? }));
    let ordered = bounds.filter(|bounds| (0..=bounds.max).contains(&bounds.min));
    ordered.ok_or("expected min:max, whole numbers with 0 <= min <= max".into())
}

fn show_bounds(bounds: &Bounds, unit: i64) -> String {
    format!("{}:{}", bounds.min / unit, bounds.max / unit)
}

/// The bounds on one type of GPU.
impl FlagValue for (Name, Bounds) {
    const PLACEHOLDER: &'static str = "TYPE:MIN:MAX";

    fn parse(text: &str) -> Result<Self, String> {
        let parts = text.split_once(':').filter(|(kind, rest)| !kind.is_empty() && rest.contains(':'));
        let (kind, rest) = parts.ok_or("expected type:min:max")?;
        Ok((kind.into(), bounds(rest, 1)?))
    }

    fn show(&self) -> String {
        format!("{}:{}", self.0, show_bounds(&self.1, 1))
    }
}

pub(super) const STAGES: Spelling<BTreeMap<i32, Duration>> = Spelling {
    placeholder: "PRIORITY:SECONDS,...",
    parse: |text| {
        let mut stages = BTreeMap::new();
        for stage in text.split_terminator(',') {
            let numbers = stage.split_once(':').and_then(|(priority, seconds)| {
                Some((priority.trim().parse::<i32>().ok()?, seconds.trim().parse::<u32>().ok()?))
            });
            let (priority, seconds) = numbers.ok_or_else(|| format!("expected priority:seconds, not {stage:?}"))?;
            if stages.insert(priority, Duration::from_secs(seconds.into())).is_some() {
                return Err(format!("priority {priority} has two stages"));
            }
        }
        Ok(stages)
    },
    show: |stages| stages.iter().map(|(priority, cap)| format!("{priority}:{}", cap.as_secs())).join(","),
};

impl FlagValue for DisruptionWindow {
    const PLACEHOLDER: &'static str = "WINDOW";

    fn parse(text: &str) -> Result<Self, String> {
        text.parse::<Self>().map_err(|error| error.to_string())
    }

    fn show(&self) -> String {
        self.clone().into()
    }
}

/// Features of the scheduler that are always simulated.
pub(super) const SIMULATED_GATES: [&str; 7] = [
    "InPlacePodVerticalScaling",
    "MatchLabelKeysInPodAffinity",
    "MatchLabelKeysInPodTopologySpread",
    "MinDomainsInPodTopologySpread",
    "NodeInclusionPolicyInPodTopologySpread",
    "PodLevelResources",
    "SidecarContainers",
];

/// Features of Go's libraries that bear on no decision.
pub(super) const IDLE_GATES: [&str; 4] =
    ["ContextualLogging", "LoggingAlphaOptions", "LoggingBetaOptions", "WatchListClient"];

/// A feature gate, set as we can honour it.
#[derive(Clone, Debug)]
pub(super) struct Gate(String);

impl FlagValue for Gate {
    const PLACEHOLDER: &'static str = "NAME=BOOL";

    fn parse(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("expected Name=true or Name=false")?;
        match (name.trim(), bool::parse(value.trim())?) {
            (name, true) if SIMULATED_GATES.contains(&name) => Ok(Self(text.into())),
            (name, _) if IDLE_GATES.contains(&name) => Ok(Self(text.into())),
            (name, _) if SIMULATED_GATES.contains(&name) => Err(format!("{name} is always on")),
            (name, _) => Err(format!("{name} is not among {}", SIMULATED_GATES.iter().chain(&IDLE_GATES).join(", "))),
        }
    }

    fn show(&self) -> String {
        self.0.clone()
    }
}
