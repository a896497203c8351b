// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the samples of a report stand for.

use ibs_trace::Engine;

use crate::recording::Recording;
use crate::selection::Selected;

/// Gives the samples that were kept their part of each engine's estimated total.
pub(crate) fn apportion(selected: &mut Selected, recording: &Recording) {
    for kept in &mut selected.samplers {
        let sampler = recording.samplers.iter().find(|s| s.engine == kept.engine);
        // While the period is steered, a sample stands for as many events as its own period has.
        let (part, whole) = match kept.periods {
            (_, 0) => (kept.samples, kept.of),
            periods => periods,
        };
        let total = sampler.and_then(|sampler| sampler.estimated_total);
        let scaled = |total| u128::from(total) * u128::from(part) / u128::from(whole.max(1));
        kept.estimated_total = total.map(|total| scaled(total) as u64);
    }
}

/// How many times its like happened for each sample that was kept: of fetches, or of the others.
pub(crate) fn sample_weight(
    recording: &Recording,
    selected: Option<&Selected>,
    of_fetches: bool,
) -> Option<f64> {
    let samplers = recording.samplers.iter();
    let mut samplers =
        samplers.filter(|s| s.samples > 0 && (s.engine == Engine::Fetch) == of_fetches);
    let (Some(sampler), None) = (samplers.next(), samplers.next()) else {
        return None;
    };
    // A period of time says nothing of how many loads there were between two samples.
    if matches!(sampler.unit, None | Some("cycles" | "ns")) {
        return None;
    }
    let Some(selected) = selected else {
        return sampler.events_per_sample();
    };
    let kept = selected
        .samplers
        .iter()
        .find(|k| k.engine == sampler.engine)?;
    let total = kept.estimated_total.filter(|_| kept.samples > 0)?;
    Some(total as f64 / kept.samples as f64)
}
