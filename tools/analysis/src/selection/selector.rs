// SPDX-License-Identifier: MIT OR GPL-2.0

//! Applies a selection to samples.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;
use ibs_core::cpu::Cpu;
use ibs_symbols::{AddressSpaces, Location, Site, SpaceId, Symbolizer, KERNEL};
use ibs_trace::{Clock, Engine, Header, Sample};

use super::filters::{Selection, Test};
use super::outcome::{Selected, SelectedSamples};
use super::seen::{Keys, Numbers};
use super::verdict::Verdict;
use crate::short_names::{is_called, short_name};

/// The bytes of a thread's name that Linux keeps.
const COMM_BYTES: usize = 15;

/// Judges samples by a [`Selection`], and remembers enough to say why none matched.
pub struct Selector {
    selection: Selection,
    keeps_all: bool,
    clock: Clock,
    cpu: Cpu,
    tests: Vec<(Test, Numbers)>,
    pids: Keys<i32>,
    tids: Keys<i32>,
    cpus: Keys<u32>,
    comms: Keys<(SpaceId, i32)>,
    functions: Keys<Site>,
    objects: Keys<Site>,
    times: Numbers,
    /// For each name of a function, the entries of the selection that name it.
    names: HashMap<String, Vec<usize>>,
    engines: BTreeMap<Engine, SelectedSamples>,
}

impl Selector {
    /// `header` is that of the trace whose samples it will judge.
    pub fn new(selection: &Selection, header: &Header) -> Self {
        let tests = selection.tests().into_iter();
        Self {
            selection: selection.clone(),
            keeps_all: selection.keeps_all(),
            clock: header.clock,
            cpu: header.processor.cpu(),
            tests: tests.map(|test| (test, Numbers::default())).collect(),
            pids: Keys::default(),
            tids: Keys::default(),
            cpus: Keys::default(),
            comms: Keys::default(),
            functions: Keys::default(),
            objects: Keys::default(),
            times: Numbers::default(),
            names: HashMap::default(),
            engines: BTreeMap::new(),
        }
    }

    /// Whether `sample` passes. Call it once for each sample, since it counts them.
    #[inline]
    pub fn keeps(&mut self, sample: &Sample, symbols: &mut Symbolizer) -> bool {
        if self.keeps_all {
            return true;
        }
        let (site, spaces) = (symbols.site(sample), symbols.spaces());
        let period = sample.period.map_or(0, u64::from);
        self.judge((sample, period), site, spaces, &mut |site| {
            symbols.locate(site)
        })
    }

    /// As [`Self::keeps`], for a thread without a symbolizer. `period` is the one that led to the
    /// sample, or 0. `locate` is called only by the filters
    /// on functions and objects, and by each once for a site.
    ///
    /// Every filter sees every sample, so that the one to blame for an empty result is known.
    pub(crate) fn judge(
        &mut self,
        (sample, period): (&Sample, u64),
        site: Site,
        spaces: &AddressSpaces,
        locate: &mut dyn FnMut(Site) -> Location,
    ) -> bool {
        let wanted = &self.selection;
        let mut keeps = true;
        for (test, seen) in &mut self.tests {
            let value = test.value(sample, &self.cpu);
            let passes = value.is_some_and(|value| test.passes(value));
            value.inspect(|&value| seen.add(value, passes));
            keeps &= passes;
        }
        if !wanted.pids.is_empty() {
            keeps &= (self.pids).passes(sample.pid, |pid| wanted.pids.contains(&pid));
        }
        if !wanted.tids.is_empty() {
            keeps &= (self.tids).passes(sample.tid, |tid| wanted.tids.contains(&tid));
        }
        if !wanted.cpus.is_empty() {
            keeps &= (self.cpus).passes(sample.cpu, |cpu| wanted.cpus.contains(&cpu));
        }
        if !wanted.comms.is_empty() {
            keeps &= self.comms.passes(thread(sample, spaces), |thread| {
                let comm = comm(thread, spaces);
                comm.is_some_and(|comm| wanted.comms.iter().any(|typed| is_comm(comm, typed)))
            });
        }
        if !wanted.times.is_empty() {
            let time = sample.tsc.and_then(|tsc| self.clock.elapsed_ns(tsc));
            let passes = time.is_some_and(|t| wanted.times.iter().any(|range| range.contains(&t)));
            time.inspect(|&time| self.times.add(time.max(0) as u64, passes));
            keeps &= passes;
        }
        if !wanted.functions.is_empty() {
            keeps &= self.functions.passes(Some(site), |site| {
                let mut passes = false;
                for name in function_names(&locate(site)) {
                    let entries = self.names.entry(name).or_insert_with_key(|name| {
                        let all = 0..wanted.functions.len();
                        Vec::from_iter(all.filter(|&i| is_called(name, &wanted.functions[i])))
                    });
                    passes |= !entries.is_empty();
                }
                passes
            });
        }
        if !wanted.objects.is_empty() {
            keeps &= self.objects.passes(Some(site), |site| {
                let path = locate(site).object;
                wanted.objects.iter().any(|typed| is_object(&path, typed))
            });
        }
        self.count(SelectedSamples {
            engine: sample.engine,
            samples: keeps.into(),
            of: 1,
            estimated_total: None,
            periods: (u64::from(keeps) * period, period),
        });
        keeps
    }

    fn count(&mut self, more: SelectedSamples) {
        let sums = self.engines.entry(more.engine).or_default();
        sums.engine = more.engine;
        sums.samples += more.samples;
        sums.of += more.of;
        sums.periods.0 = sums.periods.0.saturating_add(more.periods.0);
        sums.periods.1 = sums.periods.1.saturating_add(more.periods.1);
    }

    /// Adds what a selector of the same selection has seen of other samples of the same trace.
    pub fn merge(&mut self, other: Self) {
        for ((_, seen), (_, more)) in self.tests.iter_mut().zip(other.tests) {
            seen.merge(more);
        }
        self.pids.merge(other.pids);
        self.tids.merge(other.tids);
        self.cpus.merge(other.cpus);
        self.comms.merge(other.comms);
        self.functions.merge(other.functions);
        self.objects.merge(other.objects);
        self.times.merge(other.times);
        self.names.extend(other.names);
        other
            .engines
            .into_values()
            .for_each(|sums| self.count(sums));
    }

    /// What the filters did, or `None` if there are none.
    pub fn finish(&self, symbols: &mut Symbolizer) -> Option<Selected> {
        if self.keeps_all {
            return None;
        }
        let verdicts = self.verdicts(symbols);
        let mut selected = Selected {
            filters: verdicts.iter().map(|each| each.words.clone()).collect(),
            hides_accesses: self.selection.hides_accesses(),
            samplers: self.engines.values().copied().collect(),
            unmatched: verdicts.iter().flat_map(|v| v.unmatched.clone()).collect(),
        };
        if self.engines.is_empty() {
            selected.unmatched = vec!["the trace has no samples to select from".into()];
        } else if selected.samples() == 0 && verdicts.iter().all(|each| each.passed > 0) {
            let alone = verdicts.iter();
            let alone = alone.map(|each| format!("{} matches {}", each.words, each.passed));
            selected.unmatched.push(format!(
                "no sample matches all the filters at once; alone, {}",
                Vec::from_iter(alone).join("; ")
            ));
        }
        Some(selected)
    }

    fn verdicts(&self, symbols: &mut Symbolizer) -> Vec<Verdict> {
        let (wanted, spaces) = (&self.selection, symbols.spaces());
        let task = |id: i32| match spaces.task_name(id) {
            Some(name) => format!("{id} ({name})"),
            None => id.to_string(),
        };
        let comms = (self.comms).names(|thread| comm(thread, spaces).unwrap_or_default().into());
        let objects = self.objects.names(|site| symbols.locate(site).object);
        let named = BTreeSet::from_iter(self.names.values().flatten());
        let named = BTreeSet::from_iter(named.into_iter().map(|&entry| &wanted.functions[entry]));
        let has_cpu = |cpu: &u32| self.cpus.0.contains_key(cpu);
        let mut verdicts = Vec::from_iter(
            [
                Verdict::of_list(
                    ("pid", &wanted.pids, self.pids.passed()),
                    |pid| self.pids.0.contains_key(pid),
                    || self.pids.names(task),
                ),
                Verdict::of_list(
                    ("tid", &wanted.tids, self.tids.passed()),
                    |tid| self.tids.0.contains_key(tid),
                    || self.tids.names(task),
                ),
                Verdict::of_list(
                    ("comm", &wanted.comms, self.comms.passed()),
                    |typed| comms.iter().any(|comm| is_comm(comm, typed)),
                    || comms.clone(),
                ),
                // A range of CPUs may well have idle ones.
                Verdict::of_list(
                    (
                        "CPU",
                        &runs(wanted.cpus.iter().copied()),
                        self.cpus.passed(),
                    ),
                    |_| wanted.cpus.iter().any(has_cpu),
                    || runs(self.cpus.0.keys().copied()),
                ),
                Verdict::of_list(
                    (
                        "time",
                        &Vec::from_iter(wanted.times.iter().map(time_words)),
                        self.times.passed,
                    ),
                    |_| self.times.passed > 0,
                    || {
                        let span = |(first, last)| time_words(&(first as i64..last as i64));
                        Vec::from_iter(self.times.ends.map(span))
                    },
                ),
                Verdict::of_list(
                    ("function", &wanted.functions, self.functions.passed()),
                    |typed| named.contains(typed),
                    || self.function_choices(symbols),
                ),
                Verdict::of_list(
                    ("object", &wanted.objects, self.objects.passed()),
                    |typed| objects.iter().any(|path| is_object(path, typed)),
                    || objects.clone(),
                ),
            ]
            .into_iter()
            .flatten(),
        );
        verdicts.extend((self.tests.iter()).map(|(test, seen)| Verdict::of_test(test, seen)));
        verdicts
    }

    /// The sampled functions: first those whose names contain a typed one, and then the busiest.
    fn function_choices(&self, symbols: &mut Symbolizer) -> Vec<String> {
        let mut names = (self.functions).names(|site| short_name(&symbols.locate(site).label()));
        let typed = Vec::from_iter(self.selection.functions.iter().map(|f| f.to_lowercase()));
        names.sort_by_cached_key(|name| !typed.iter().any(|f| name.to_lowercase().contains(f)));
        names
    }
}

/// A sample's thread, with the address space of its process, even in the kernel or a guest.
#[inline]
pub(crate) fn thread(sample: &Sample, spaces: &AddressSpaces) -> Option<(SpaceId, i32)> {
    let mut of_host = *sample;
    of_host.guest = false;
    Some((spaces.place(&of_host, 0).space, sample.tid?))
}

pub(crate) fn comm((space, tid): (SpaceId, i32), spaces: &AddressSpaces) -> Option<&str> {
    let idle = (tid == 0).then_some("swapper");
    spaces.thread_name(space, tid).or(idle)
}

fn is_comm(comm: &str, typed: &str) -> bool {
    comm == typed || comm.len() == COMM_BYTES && typed.starts_with(comm)
}

fn function_names(location: &Location) -> impl Iterator<Item = String> + '_ {
    let inlined = location.frames.iter().rev().skip(1);
    let inlined = inlined.filter_map(|frame| frame.function.clone());
    inlined.chain([location.label()])
}

/// `libc` and `libc.so` name `/lib/libc.so.6`, and `ext4` names `[ext4]`.
fn is_object(path: &str, typed: &str) -> bool {
    let typed = typed.trim_start_matches("./");
    let ends_path = (path.strip_suffix(typed)).is_some_and(|r| r.is_empty() || r.ends_with('/'));
    let file = path.rsplit('/').next().unwrap_or(path);
    let version = file.strip_prefix(typed).unwrap_or_default();
    ends_path
        || version.starts_with(".so")
        || version.starts_with('.') && typed.contains(".so")
        || path.strip_prefix('[').and_then(|p| p.strip_suffix(']')) == Some(typed)
        || path == KERNEL && matches!(typed, "[kernel.kallsyms]" | "vmlinux")
}

/// `0-3` and `8`, for those five CPUs.
fn runs(cpus: impl Iterator<Item = u32>) -> Vec<String> {
    let cpus = Vec::from_iter(BTreeSet::from_iter(cpus));
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect()
}

/// As `--time` takes it.
fn time_words(range: &Range<i64>) -> String {
    let end = |nanoseconds| match nanoseconds {
        i64::MIN => "0".into(),
        i64::MAX => String::new(),
        _ => format!("{}s", (nanoseconds as f64 / 1e3).round() / 1e6),
    };
    format!("{}..{}", end(range.start), end(range.end))
}
