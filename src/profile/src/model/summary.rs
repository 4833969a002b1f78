//! A run in a few lines, which head every report.

use super::{Attribution, Event, Facts, Rate};
use perfmon::gap::Kind;
use perfmon::text::separated;
use std::time::Duration;

impl Facts {
    /// The run in a few labelled lines, such as `("samples", "998 kept, 0 lost, ...")`.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let target = match self.known_duration() {
            None => self.target.clone(),
            Some(duration) => format!("{}, for {}", self.target, span(duration)),
        };
        let mut lines = vec![("target", target)];
        if let paused @ 1.. = self.paused_within(0..self.duration) {
            lines.push(("paused", format!("{} of that, which is in no total", span(paused))));
        }
        let mut counters = &self.events[..];
        let is_sampled = |event: &&Event| event.attribution != Attribution::TotalOnly;
        if let Some(timebase) = self.events.first().filter(is_sampled) {
            let rate = match self.rate {
                Some(Rate::Frequency(hertz)) => format!(" at {hertz} Hz"),
                Some(Rate::Period(1)) => ", every occurrence".into(),
                Some(Rate::Period(period)) => format!(", one sample in {period}"),
                None => String::new(),
            };
            let replaced = self.stored.iter().find(|gap| gap.kind == Kind::TimebaseReplaced);
            let replaced = replaced.map(|gap| format!(", in place of {}", gap.subject));
            let (name, replaced) = (&timebase.name, replaced.unwrap_or_default());
            let precision = timebase.precision.map(|level| format!(", precision {level} of 3"));
            let precision = precision.unwrap_or_default();
            lines.push(("timebase", format!("{name}{rate}{precision}{replaced}")));
            // A clock's total is the CPU time, which has a line of its own.
            if timebase.unit == "ns" || timebase.total.is_none() {
                counters = &counters[1..];
            }
        }
        if !counters.is_empty() {
            let totals: Vec<_> = counters.iter().map(with_total).collect();
            lines.push(("counters", totals.join(", ")));
        }
        let Self { samples, lost, throttled, .. } = self;
        let losses = match self.losses_uncounted {
            true => "an unknown number lost".to_owned(),
            false => format!("{lost} lost, {throttled} throttled"),
        };
        let cut = self.known_cut_short().map(|count| format!("; {count} stacks cut short"));
        lines.push(("samples", format!("{samples} kept, {losses}{}", cut.unwrap_or_default())));
        if let (Some(sampled), Some(cpu), Some(coverage)) =
            (self.sampled_time, self.cpu_time, self.coverage())
        {
            // Rounding must not make it all.
            let percent = if sampled < cpu { coverage.min(0.999) } else { coverage } * 100.0;
            let (sampled, cpu) = (span(sampled), span(cpu));
            lines
                .push(("coverage", format!("{sampled} sampled of {cpu} CPU time ({percent:.1}%)")));
        }
        let off_cpu = self.stored.iter().find(|gap| gap.kind == Kind::OffCpu);
        if let Some((time, share)) = off_cpu.and_then(|gap| gap.amount.zip(gap.share())) {
            let text = match (share * 100.0).floor() {
                0.0 => "under 1% of the run, as far as was seen".into(),
                percent => format!("{} or more ({percent}% of the run)", span(time)),
            };
            lines.push(("off CPU", text));
        }
        if let Some(filter) = self.filter() {
            let selected = self.selected_samples();
            lines.push(("selected", format!("{selected} of {samples} samples, by {filter}")));
        }
        lines
    }
}

fn with_total(event: &Event) -> String {
    let Event { name, unit, scale, total, .. } = event;
    match *total {
        None => event.samples.map_or(name.clone(), |it| format!("{name} ({it} samples)")),
        Some(total) if unit == "ns" => format!("{name} {}", span((total as f64 * scale) as u64)),
        Some(total) if unit.is_empty() && *scale == 1.0 => format!("{name} {}", separated(total)),
        Some(total) if *scale == 1.0 => format!("{name} {} {unit}", separated(total)),
        Some(total) => format!("{name} {:.2} {unit}", total as f64 * scale),
    }
}

fn span(nanoseconds: u64) -> String {
    format!("{:.2?}", Duration::from_nanos(nanoseconds))
}
