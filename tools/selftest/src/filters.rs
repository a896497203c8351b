// SPDX-License-Identifier: MIT OR GPL-2.0

//! Each filter must keep what it is for, and nothing else.

use ibs_client::{abi, Config, Engine, Kinds, PebsEvent, Require, Sample, Source, Sources, State};

use crate::bench::Bench;
use crate::check::Check;
use crate::loops::{self, Loop};
use crate::sampler::Sampler;

/// Just above the first step of the hardware's latency filters, and below any DRAM's latency.
const SLOW: u32 = 129;
/// How often a run is repeated in search of a sample that the loop is sure to have.
const ATTEMPTS: usize = 12;

struct Filter {
    name: &'static str,
    config: Config,
    keeps: Box<dyn Fn(&Sample) -> bool>,
    workload: Loop,
    /// The loop is sure to have samples that pass.
    expects_samples: bool,
}

pub fn check<S: Sampler>(bench: &mut Bench<S>) -> Result<Vec<Check>, S::Error> {
    let (mut working, mut checks) = (Vec::new(), Vec::new());
    for filter in filters(bench) {
        let mut in_hardware = false;
        match try_filter(bench, &filter, &mut in_hardware) {
            Ok(None) => working.push(format!(
                "{}{}",
                filter.name,
                if in_hardware { "*" } else { "" }
            )),
            Ok(Some(fault)) => checks.push(Check::new(
                "filter",
                false,
                format!("{}: {fault}", filter.name),
            )),
            // This CPU or engine does not have it.
            Err(error) if S::is_refusal(&error) => {}
            Err(error) => return Err(error),
        }
    }
    checks.insert(
        0,
        Check::new("filters", !working.is_empty(), working.join(" ")),
    );
    Ok(checks)
}

/// What is wrong with a filter, if anything. It also finds out whether that is `in_hardware`.
fn try_filter<S: Sampler>(
    bench: &mut Bench<S>,
    filter: &Filter,
    in_hardware: &mut bool,
) -> Result<Option<String>, S::Error> {
    let period = bench.period_for(filter.workload)?;
    for _ in 0..ATTEMPTS {
        let run = bench.run(filter.workload, period, &filter.config)?;
        *in_hardware = run.hardware_filters;
        let kept = run.samples.len() as u64;
        let wrong = run
            .samples
            .iter()
            .filter(|sample| !(filter.keeps)(sample))
            .count();
        if wrong > 0 {
            return Ok(Some(format!(
                "{wrong} of the {kept} samples that it kept should have been dropped"
            )));
        }
        // The driver checks again, so a hardware filter that does nothing shows only in the statistics.
        let leaked = run.stats.all_filtered() - run.stats.filtered[abi::IBS_FILTERED_TASK as usize];
        if *in_hardware && leaked > kept + bench.samples / 4 {
            return Ok(Some(format!("the hardware passed {leaked} samples that it should have dropped, and {kept} others")));
        }
        if kept > 0 || !filter.expects_samples {
            return Ok(None);
        }
    }
    Ok(Some("it kept nothing".into()))
}

fn filters(bench: &Bench<impl Sampler>) -> Vec<Filter> {
    let is_fetch = bench.engine == Engine::Fetch;
    let workload = if is_fetch {
        Loop::ColdJumps
    } else {
        Loop::Mixed
    };
    let new = |name, set: &dyn Fn(&mut Config), keeps: Box<dyn Fn(&Sample) -> bool>| {
        let mut config = bench.defaults.clone();
        set(&mut config);
        Filter {
            name,
            config,
            keeps,
            workload,
            expects_samples: true,
        }
    };
    let requiring = |name, require, keeps: fn(&Sample) -> bool| {
        new(name, &|config| config.require = require, Box::new(keeps))
    };
    let of_kind = |name, kinds, keeps: fn(&Sample) -> bool| {
        new(name, &|config| config.kinds = kinds, Box::new(keeps))
    };
    let with_syscalls = |filter| Filter {
        workload: Loop::Syscalls,
        ..filter
    };
    // Where flushing a line does nothing, as in an emulator, the loop's code never leaves L3.
    let slow = |filter| Filter {
        expects_samples: !is_fetch,
        ..filter
    };

    let mut code = if is_fetch {
        loops::jumps_code()
    } else {
        loops::missing_code()
    };
    if is_fetch {
        code.end = code.start + (code.end - code.start) / 2;
    }
    let data = bench.loops.loaded();
    let within = |range: std::ops::Range<u64>, address: fn(&Sample) -> Option<u64>| {
        Box::new(move |sample: &Sample| {
            address(sample).is_some_and(|address| range.contains(&address))
        })
    };
    let mut filters = vec![
        with_syscalls(requiring("user", Require::USER, |sample| !sample.kernel)),
        new(
            "code",
            &|config| config.code = Some(code.clone()),
            within(code.clone(), |sample| sample.ip),
        ),
        new(
            "data",
            &|config| config.data = Some(data.clone()),
            within(data.clone(), |sample| sample.data_address),
        ),
        of_kind("load", Kinds::LOAD, |sample| sample.load == Some(true)),
        of_kind("branch", Kinds::BRANCH, |sample| sample.branch.is_some()),
        of_kind("streaming-store", Kinds::STREAMING_STORE, |sample| {
            sample.streaming_store == Some(true)
        }),
        requiring("miss", Require::MISS, |sample| {
            sample.cache_miss == Some(true)
        }),
        slow(requiring("l3-miss", Require::L3_MISS, missed_l3)),
        slow(new(
            "latency",
            &|config| config.min_latency = SLOW,
            Box::new(|sample| sample.latency >= Some(SLOW.into())),
        )),
        new(
            "source",
            &|config| config.sources = Sources::L1,
            Box::new(|sample| sample.source == Some(Source::L1)),
        ),
    ];
    if !bench.info.is(State::CONFINED) {
        filters.insert(
            1,
            with_syscalls(requiring("kernel", Require::KERNEL, |sample| sample.kernel)),
        );
    }
    let stores = |config: &mut Config| {
        config.kinds = Kinds::STORE;
        if bench.engine == Engine::Pebs {
            config.event = PebsEvent::Stores;
        }
    };
    filters.extend([
        new(
            "store",
            &stores,
            Box::new(|sample| sample.store == Some(true)),
        ),
        of_kind("locked", Kinds::LOCKED, |sample| {
            sample.locked == Some(true)
        }),
    ]);
    filters
}

fn missed_l3(sample: &Sample) -> bool {
    // Of a store, hardware tells only that it missed L2.
    let is_store = sample.store == Some(true) && sample.l2_miss == Some(true);
    let is_far = sample.source.is_some_and(Source::is_beyond_l3) && sample.may_be_l3 != Some(true);
    sample.l3_miss == Some(true) || is_far || is_store
}
