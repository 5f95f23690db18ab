use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use core_types::{CloudError, Pod, PodPricing, PodShape, Price};
use hashbrown::HashMap;

use super::connection::Connection;
use super::messages::{self, AboutPod};
use crate::roster::lock;

const PRICES_LAST: Duration = Duration::from_mins(10);
const FAILURE_LASTS: Duration = Duration::from_secs(10);

/// The server's prices for pods, asked once per shape.
pub(super) struct PodPrices {
    connection: Connection,
    known: Mutex<Known>,
}

struct Known {
    until: Instant,
    prices: HashMap<Arc<PodShape>, Price>,
    /// Answers for every further shape, so that a server that hangs costs a decision one deadline and not many.
    failure: Option<CloudError>,
}

impl Known {
    fn nothing() -> Self {
        Self { until: Instant::now() + PRICES_LAST, prices: HashMap::new(), failure: None }
    }
}

impl PodPrices {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, known: Mutex::new(Known::nothing()) }
    }
}

impl PodPricing for PodPrices {
    fn pod_price(&self, pod: &Pod) -> Result<Price, CloudError> {
        let mut known = lock(&self.known);
        if Instant::now() >= known.until {
            *known = Known::nothing();
        }
        if let Some(answer) = known.prices.get(&pod.shape).copied().map(Ok).or_else(|| known.failure.clone().map(Err)) {
            return answer;
        }
        let request = AboutPod::for_an_hour(pod, SystemTime::now().into());
        let answer = self.connection.call_blocking("PricingPodPrice", request).and_then(to_price);
        match &answer {
            Ok(price) => drop(known.prices.insert(pod.shape.clone(), *price)),
            Err(error) => (known.failure, known.until) = (Some(error.clone()), Instant::now() + FAILURE_LASTS),
        }
        answer
    }
}

pub(super) fn to_price(reply: messages::Price) -> Result<Price, CloudError> {
    reply.price.try_into().map_err(CloudError::Failed)
}
