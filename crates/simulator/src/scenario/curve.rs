use std::time::Duration;

/// A number of replicas that repeats, along straight lines between points.
#[derive(Clone, Debug)]
pub(crate) struct Curve {
    /// Seconds and replicas, with the last point repeated a period early and the first a period late.
    points: Vec<(i64, u32)>,
    period: i64,
}

impl Curve {
    pub(crate) fn new(points: impl IntoIterator<Item = (Duration, u32)>, period: Duration) -> Result<Self, String> {
        let period = period.as_secs() as i64;
        let mut points: Vec<_> = points.into_iter().map(|(at, replicas)| (at.as_secs() as i64, replicas)).collect();
        points.sort_unstable();
        let (Some(&first), Some(&last)) = (points.first(), points.last()) else {
            return Err("the curve has no point".into());
        };
        if last.0 >= period {
            return Err(format!("the curve's points must be earlier than {}h, when it starts again", period / 3600));
        }
        points.insert(0, (last.0 - period, last.1));
        points.push((first.0 + period, first.1));
        Ok(Self { points, period })
    }

    pub(crate) fn at(&self, second: i64) -> u32 {
        let second = second.rem_euclid(self.period);
        let next = self.points.partition_point(|(at, _)| *at <= second);
        let ((from, low), (to, high)) = (self.points[next - 1], self.points[next]);
        let along = (second - from) as f64 / (to - from) as f64;
        (f64::from(low) + along * (f64::from(high) - f64::from(low))).round() as u32
    }
}
