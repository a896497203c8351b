// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs pages`: streams the hottest pages of running processes or a cgroup as JSON lines.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use ibs_analysis::{Heat, HotPage, HotPages};
use ibs_record::{node_of_page, CpuList, Options, SampleEvent, Scope};
use ibs_trace::{Item, Reader};
use serde::Serialize;

use crate::record::{self, values};
use crate::{json, number};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("scope").required(true))]
pub struct Args {
    /// Watch these processes and their descendants, such as 1234,1240
    #[arg(short, long, group = "scope", value_name = "PIDS", value_parser = values::ids)]
    pid: Vec<values::Ids>,

    /// Watch the tasks in and below this cgroup: a directory, or a name as in /proc/PID/cgroup
    #[arg(short = 'G', long, group = "scope", value_name = "PATH")]
    cgroup: Option<PathBuf>,

    /// What makes a page hot
    #[arg(short, long, default_value = "accesses", ignore_case = true)]
    sort: Sort,

    /// The pages in each list; 0 for all
    #[arg(short = 'n', long, value_name = "N", default_value = "20", value_parser = number::parse::<usize>)]
    top: usize,

    /// The time between lists, such as 1, 500ms or 5m
    #[arg(short = 'I', long, value_name = "TIME", default_value = "1", value_parser = values::duration)]
    interval: Duration,

    /// The time in which a count decays to half
    #[arg(long, value_name = "TIME", default_value = "10", value_parser = values::duration)]
    half_life: Duration,

    /// End after so long [default: with the processes, or on Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,

    /// Ops or events between samples, such as 64k [default: to suit the number of CPUs]
    #[arg(short = 'c', long, value_name = "N", value_parser = number::parse::<u64>)]
    period: Option<u64>,

    /// Count only accesses that missed the first-level cache
    #[arg(long)]
    miss: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    /// Loads and stores
    Accesses,
    /// The sum of the loads' latencies
    Latency,
    /// Loads from another node's memory, or from CXL memory
    Remote,
}

#[derive(Serialize)]
struct Line {
    seconds: f64,
    #[serde(flatten)]
    page: HotPage,
    node: Option<u32>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut options = Options::default();
    options.scope = match &args.cgroup {
        Some(path) => Scope::Cgroup(path.clone()),
        None => Scope::Processes(values::merged(args.pid.clone())),
    };
    options.events = vec![SampleEvent::Loads, SampleEvent::Stores];
    (options.period, options.duration) = (args.period, args.duration);
    (options.filters.user, options.filters.miss) = (true, args.miss);
    record::stream(&options, |reader| watch(reader, &args))
}

fn watch(mut reader: Reader, args: &Args) -> Result<()> {
    let mut pages = HotPages::new(match args.sort {
        Sort::Accesses => Heat::Accesses,
        Sort::Latency => Heat::Latency,
        Sort::Remote => Heat::Remote,
    });
    let mut nodes = cpu_nodes();
    let start = Instant::now();
    let mut listed = Duration::ZERO;
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Batch(batch) => batch.samples().for_each(|sample| {
                let node = sample.cpu.and_then(|cpu| nodes.get(&cpu));
                pages.add(&sample, node.copied());
            }),
            Item::Event(event) => pages.add_event(&event),
            _ => {}
        }
        let now = start.elapsed();
        if now - listed >= args.interval {
            print_list(&pages, now, args.top)?;
            pages.decay(0.5_f64.powf((now - listed).div_duration_f64(args.half_life)));
            // A CPU may have come online.
            (listed, nodes) = (now, cpu_nodes());
        }
    }
    print_list(&pages, start.elapsed(), args.top)
}

fn cpu_nodes() -> BTreeMap<u32, u32> {
    let pairs = |(node, cpus): (u32, CpuList)| cpus.0.into_iter().map(move |cpu| (cpu, node));
    CpuList::of_nodes().into_iter().flat_map(pairs).collect()
}

fn print_list(pages: &HotPages, elapsed: Duration, top: usize) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for page in pages.ranked().take(if top == 0 { usize::MAX } else { top }) {
        let line = Line {
            seconds: elapsed.as_millis() as f64 / 1000.0,
            node: node_of_page(page.pid, page.address.0),
            page,
        };
        json::line(&mut out, &line)?;
    }
    Ok(out.flush()?)
}
