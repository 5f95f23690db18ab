use serde::Deserialize;

/// A number of pods, or a share of them, as Kubernetes writes either.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    pub(crate) fn rounded_up(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => percent.saturating_mul(total).div_ceil(100),
        }
    }

    pub(crate) fn rounded_down(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => percent.saturating_mul(total) / 100,
        }
    }
}

impl TryFrom<serde_json::Value> for Amount {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let count = value.as_u64().and_then(|count| count.try_into().ok()).map(Self::Count);
        let percent = || value.as_str()?.strip_suffix('%')?.parse().ok().map(Self::Percent);
        count
            .or_else(percent)
            .ok_or_else(|| format!("{value} is neither a number of pods nor a percentage such as 25%"))
    }
}
