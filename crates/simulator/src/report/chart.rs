//! The geometry of the report's charts.

use itertools::Itertools;

use super::figures::number;

const MARGIN_LEFT: f64 = 46.0;
const MARGIN_RIGHT: f64 = 18.0;
const MARGIN_TOP: f64 = 12.0;
const MARGIN_BOTTOM: f64 = 24.0;
/// The gaps between labels on the time axis, in minutes.
const TIME_STEPS: [u64; 14] = [1, 5, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10_080, 43_200, 129_600];

/// Values at even intervals over the whole run.
pub(super) struct Series {
    pub(super) label: String,
    /// The style sheet's classes: one of `area`, `wash` and `line`, and a colour.
    pub(super) class: String,
    pub(super) values: Vec<f64>,
}

/// A series as it is drawn.
pub(super) struct Shape {
    pub(super) label: String,
    pub(super) class: String,
    pub(super) path: String,
}

/// A label, and its place along an axis.
pub(super) struct Tick {
    pub(super) at: f64,
    pub(super) label: String,
}

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) is_wide: bool,
    pub(super) width: f64,
    pub(super) height: f64,
    pub(super) shapes: Vec<Shape>,
    /// What the scenario did, and when.
    pub(super) events: Vec<Tick>,
    seconds: u64,
    step: f64,
    steps: u32,
}

impl Chart {
    /// An empty chart over so many seconds, with room for values up to `highest`.
    pub(super) fn new(title: impl Into<String>, is_wide: bool, seconds: u64, highest: f64) -> Self {
        let rough = if highest > 0.0 { highest / 5.0 } else { 1.0 };
        let magnitude = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|it| it * magnitude >= rough).unwrap_or(10.0) * magnitude;
        let steps = ((highest / step).ceil() as u32).clamp(1, 5);
        let (width, height) = if is_wide { (1100.0, 230.0) } else { (526.0, 170.0) };
        Self {
            title: title.into(),
            is_wide,
            width,
            height,
            shapes: Vec::new(),
            events: Vec::new(),
            seconds,
            step,
            steps,
        }
    }

    pub(super) fn left(&self) -> f64 {
        MARGIN_LEFT
    }

    pub(super) fn right(&self) -> f64 {
        self.width - MARGIN_RIGHT
    }

    pub(super) fn top(&self) -> f64 {
        MARGIN_TOP
    }

    pub(super) fn bottom(&self) -> f64 {
        self.height - MARGIN_BOTTOM
    }

    fn x(&self, share: f64) -> f64 {
        tenths(self.left() + share * (self.right() - self.left()))
    }

    fn y(&self, value: f64) -> f64 {
        tenths(self.bottom() - value / (self.step * f64::from(self.steps)) * (self.bottom() - self.top()))
    }

    fn points<'a>(&'a self, values: &'a [f64]) -> impl DoubleEndedIterator<Item = String> + 'a {
        let last = values.len().saturating_sub(1).max(1) as f64;
        values
            .iter()
            .enumerate()
            .map(move |(index, value)| format!("{},{}", self.x(index as f64 / last), self.y(*value)))
    }

    pub(super) fn line(&mut self, Series { label, class, values }: Series) {
        self.shapes.push(Shape { label, class, path: format!("M{}", self.points(&values).join(" ")) });
    }

    /// Draws each series as a band on top of those before it.
    pub(super) fn stack(&mut self, series: impl IntoIterator<Item = Series>) {
        let mut floor = Vec::new();
        for Series { label, class, values } in series {
            floor.resize(values.len(), 0.0);
            let ceiling: Vec<f64> = floor.iter().zip(&values).map(|(below, value)| below + value).collect();
            let path = format!("M{}Z", self.points(&ceiling).chain(self.points(&floor).rev()).join(" "));
            self.shapes.push(Shape { label, class, path });
            floor = ceiling;
        }
    }

    pub(super) fn mark(&mut self, second: u64, label: String) {
        self.events.push(Tick { at: self.x(second as f64 / self.seconds as f64), label });
    }

    pub(super) fn value_ticks(&self) -> Vec<Tick> {
        let places = (-self.step.log10().floor()).max(0.0) as usize;
        let values = (0..=self.steps).map(|index| self.step * f64::from(index));
        values.map(|value| Tick { at: self.y(value), label: number(value, places) }).collect()
    }

    pub(super) fn time_ticks(&self) -> Vec<Tick> {
        let (minutes, most) = (self.seconds / 60, if self.is_wide { 12 } else { 7 });
        let step = TIME_STEPS.into_iter().find(|step| minutes / step <= most).unwrap_or(minutes);
        let label = |minute: u64| match minute % 1440 {
            0 if minutes > 1440 => format!("day {}", minute / 1440 + 1),
            0 if minute > 0 => "24:00".into(),
            rest => format!("{:02}:{:02}", rest / 60, rest % 60),
        };
        let tick = |minute| Tick { at: self.x((60 * minute) as f64 / self.seconds as f64), label: label(minute) };
        (0..=minutes).step_by(step as usize).map(tick).collect()
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
