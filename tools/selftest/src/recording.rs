// SPDX-License-Identifier: MIT OR GPL-2.0

//! Checks that a recording of this thread sees what the CPU's own device sees.

use ibs_client::{Engine, Error, Event, Follow, Item, Recording, Sample, StartOptions};

use crate::bench::Bench;
use crate::check::Check;
use crate::loops::{self, Loop};
use crate::sampler::PerCpuDevice;

/// Whether `event` gives the file that has the instruction at `address`.
pub fn maps_code(event: &Event, address: u64) -> bool {
    matches!(event, Event::Mapping(mapping)
        if (mapping.start..mapping.end).contains(&address) && mapping.executable && mapping.path.has_root())
}

pub fn check(bench: &mut Bench<PerCpuDevice>) -> Result<Check, Error> {
    let engine = bench.engine;
    let (which, code) = match engine {
        Engine::Fetch => (Loop::Jumps, loops::jumps_code()),
        _ => (Loop::Steady, loops::steady_code()),
    };
    let in_loop = |samples: &[Sample]| {
        let addresses = samples.iter().filter_map(|sample| sample.ip);
        addresses.filter(|ip| code.contains(ip)).count()
    };
    let mut config = bench.defaults.clone();
    let period = bench.period_for(which)?.max(8192);
    let device = bench.run(which, period, &config)?;

    config.period = device.period;
    let mut options = StartOptions::default();
    options.cpus = vec![bench.info.cpu];
    // This is about as much room as the device's ring had.
    options.ring_size = 4096 * bench.samples as u32;
    let tid = rustix::thread::gettid().as_raw_nonzero().get();
    let mut recording = Recording::open()?;
    recording.sample(engine, &config)?;
    recording.start(Follow::Threads(&[tid]), &options)?;
    bench.time(which, device.rounds);
    recording.disable()?;

    let (decoder, mut samples, mut is_mapped) = (bench.info.decoder(), Vec::new(), false);
    let mut take = |item: Item<'_>| match item {
        Item::Samples(more) => {
            samples.extend(more.records().map(|raw| Sample::new(&decoder, &raw)))
        }
        Item::Event(event) => is_mapped |= maps_code(&event, code.start),
        _ => {}
    };
    while recording.read(&mut take)? {}

    let (stored, arrived) = (recording.stats(engine, None)?.samples.stored, samples.len());
    let (own, devices) = (in_loop(&samples), in_loop(&device.samples));
    let fault = if stored != arrived as u64 {
        format!("{stored} samples were stored, but {arrived} arrived")
    } else if samples.iter().any(|sample| sample.tid != Some(tid)) {
        "a sample is of another thread".into()
    } else if own > 0 && !is_mapped {
        "the loop's mapping was not reported".into()
    } else {
        let agree = (0.7..1.4).contains(&(own as f64 / devices as f64));
        let detail = format!("/dev/ibs has {own} samples of the loop, and the device {devices}");
        return Ok(Check::new("recording", agree, detail));
    };
    Ok(Check::new("recording", false, fault))
}
