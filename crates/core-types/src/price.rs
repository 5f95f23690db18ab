use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};

use crate::{CloudError, Pod};

/// The price of an hour, in whatever currency its source uses. Never negative, never NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Price(f64);

impl Price {
    /// The price, unless `amount` is negative or not finite.
    pub fn per_hour(amount: f64) -> Option<Self> {
        (amount.is_finite() && amount >= 0.0).then_some(Self(amount))
    }

    /// What an hour costs.
    pub fn hourly(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Price {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        Self::per_hour(amount).ok_or_else(|| format!("{amount} is not a price: expected a number from 0 up"))
    }
}

impl Add for Price {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).min(f64::MAX))
    }
}

impl Mul<u32> for Price {
    type Output = Self;

    fn mul(self, count: u32) -> Self {
        Self((self.0 * f64::from(count)).min(f64::MAX))
    }
}

impl Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.4}/h", self.0)
    }
}

/// Prices pods, for the price expander. It is called during a decision, so a remote one blocks with a deadline.
pub trait PodPricing: Send + Sync {
    /// The least that running `pod` could cost, on a node that fitted it perfectly.
    fn pod_price(&self, pod: &Pod) -> Result<Price, CloudError>;
}
