// SPDX-License-Identifier: MIT OR GPL-2.0

//! The events of a `perf.data`: which one a record is of, and what hardware sampled it.

use super::features::Features;
use super::losses::Losses;
use super::records::RawRecord;
use crate::perf::abi::{pmu, sample_type::*};
use crate::perf::cursor::Cursor;
use crate::perf::{ibs, Attr, Decoder};
use crate::{printable, Engine, Error};
use ibs_core::pebs_events::LOADS_AUXILIARY;
use std::collections::BTreeMap;

/// `perf record -e '*:*'` has about two thousand.
const MAX_EVENTS: usize = 8192;
/// An event has an id for each CPU and thread. The kernel counts them up, so most form runs.
const MAX_RUNS_OF_IDS: usize = 1 << 20;

/// One event. perf calls that an evsel.
pub(super) struct Evsel {
    pub(super) decoder: Decoder,
    pub(super) name: String,
    pub(super) samples: u64,
    pub(super) losses: Losses,
    /// The options ask for its samples.
    pub(super) is_wanted: bool,
    /// Its samples have no stacks, and [`Self::keeps_perfs_fields`].
    pub(super) is_plain: bool,
    /// What the raw data of its first sample looked like, and the capabilities in it.
    pub(super) raw_ibs: Option<(Engine, u32)>,
    index: usize,
}

impl Evsel {
    /// Whether it can have samples. Others carry the mappings, or help another event.
    pub(super) fn takes_samples(&self) -> bool {
        const SW_DUMMY: u64 = 9;
        let attr = &self.decoder.attr;
        let is_helper = match attr.pmu_type {
            pmu::SOFTWARE => attr.config == SW_DUMMY,
            _ => attr.config == LOADS_AUXILIARY,
        };
        self.samples > 0 || attr.sample_period != 0 && !is_helper
    }

    /// The engine that its decoded samples name.
    pub(super) fn engine(&self) -> Engine {
        let attr = &self.decoder.attr;
        let has_registers = attr.has(RAW) && (self.samples == 0 || self.raw_ibs.is_some());
        match self.decoder.engine {
            Engine::Op if !has_registers && !attr.has(DATA_SRC) => Engine::Perf,
            Engine::Fetch if !has_registers => Engine::Perf,
            engine => engine,
        }
    }

    /// Learns what it can from its first sample, and gives the time of that.
    #[cold]
    pub(super) fn first_sample(
        &mut self,
        record: &RawRecord,
        features: &Features,
        only: Option<&str>,
    ) -> Result<u64, Error> {
        let sample = self.decoder.sample(record.misc, record.body);
        let sample = sample.map_err(|_| record.too_short())?;
        self.raw_ibs = ibs::recognise(sample.raw);
        self.identify(features, only);
        Ok(sample.fields.tsc)
    }

    /// Works out its name and hardware from what is known so far.
    fn identify(&mut self, features: &Features, only: Option<&str>) {
        let attr = self.decoder.attr;
        if let Some(name) = features.event_names.get(self.index) {
            self.name.clone_from(name);
        }
        let without_modifiers = self.name.rsplit_once(':').map(|(name, _)| name);
        let is_only = |only| self.name == only || without_modifiers == Some(only);
        self.is_wanted = only.is_none_or(is_only);

        let pmu = features.pmu_names.get(&attr.pmu_type).map(String::as_str);
        let is_core = matches!(attr.pmu_type, pmu::HARDWARE | pmu::HW_CACHE | pmu::RAW)
            || pmu.is_some_and(|name| name.starts_with("cpu"));
        let (is_precise, has_source) = (attr.precise_ip != 0, attr.has(DATA_SRC));
        let may_be_hardware = is_core || attr.pmu_type >= pmu::FIRST_DYNAMIC;
        self.decoder.engine = match pmu {
            Some("ibs_op") => Engine::Op,
            Some("ibs_fetch") => Engine::Fetch,
            // On AMD, Linux hands a precise event of the core to IBS.
            _ if is_core && is_precise && features.is_amd() => Engine::Op,
            _ if is_core && is_precise && features.is_intel() => Engine::Pebs,
            Some(_) => Engine::Perf,
            // A file that was cut off has no names of PMUs. Of those that have a data source on
            // x86, only IBS needs no `precise_ip`.
            None if !may_be_hardware || !features.is_x86() => Engine::Perf,
            None => match self.raw_ibs {
                Some((engine, _)) => engine,
                None if has_source && is_precise => Engine::Pebs,
                None if has_source && !is_core => Engine::Op,
                None => Engine::Perf,
            },
        };
        self.is_plain = self.keeps_perfs_fields() && !attr.has(CALLCHAIN | STACK_USER);
    }

    /// Whether its sample in `record` has no `PERF_SAMPLE_ADDR`, or has 0 for it.
    #[inline]
    pub(super) fn lacks_address(&self, record: &RawRecord) -> bool {
        let attr = &self.decoder.attr;
        let position = [IDENTIFIER, IP, TID, TIME].map(|field| usize::from(attr.has(field)));
        !attr.has(ADDR) || word(record.body, position.iter().sum()) == Some(0)
    }

    /// Whether its samples are best kept as [`crate::PerfRecord`]s.
    #[inline]
    pub(super) fn keeps_perfs_fields(&self) -> bool {
        let attr = &self.decoder.attr;
        match self.decoder.engine {
            Engine::Op | Engine::Fetch => !attr.has(RAW),
            // A PEBS record has the registers, but no period, physical address or page size.
            Engine::Pebs => {
                attr.freq || attr.has(PHYS_ADDR | DATA_PAGE_SIZE) || !attr.has(REGS_INTR)
            }
            Engine::Perf => true,
        }
    }
}

#[derive(Default)]
pub(super) struct Evlist {
    pub(super) events: Vec<Evsel>,
    /// By the first id of a run: its last, and the index of their event.
    ids: BTreeMap<u64, (u64, usize)>,
}

impl Evlist {
    /// Adds an event from its `struct perf_event_attr` and its array of ids.
    pub(super) fn push(&mut self, attr: &[u8], ids: &[u8]) {
        let (attr, index) = (Attr::from_bytes(attr), self.events.len());
        self.events.push(Evsel {
            decoder: Decoder::new(attr, Engine::Perf),
            name: format!("type {}, config {:#x}", attr.pmu_type, attr.config),
            samples: 0,
            losses: Losses::default(),
            is_wanted: true,
            is_plain: false,
            raw_ibs: None,
            index,
        });
        let mut ids = Cursor(ids);
        let mut ids = std::iter::from_fn(|| ids.u64().ok()).peekable();
        while let Some(first) = ids.next().filter(|_| self.ids.len() <= MAX_RUNS_OF_IDS) {
            let mut last = first;
            while let Some(next) = ids.next_if(|&id| Some(id) == last.checked_add(1)) {
                last = next;
            }
            self.ids.insert(first, (last, index));
        }
    }

    pub(super) fn check_size(&self) -> Result<(), Error> {
        let why = if self.events.len() > MAX_EVENTS {
            format!("it has more than {MAX_EVENTS} events")
        } else if self.ids.len() > MAX_RUNS_OF_IDS {
            format!("its events have more than {MAX_RUNS_OF_IDS} separate ids")
        } else {
            return Ok(());
        };
        Err(Error::PerfData(why))
    }

    fn index_of(&self, id: u64) -> Option<usize> {
        let (_, &(last, index)) = self.ids.range(..=id).next_back()?;
        (id <= last).then_some(index)
    }

    pub(super) fn rename(&mut self, id: u64, name: &[u8]) {
        if let Some(index) = self.index_of(id) {
            self.events[index].name = String::from_utf8_lossy(name).into();
        }
    }

    /// perf keeps the id in the same place in the records of all events.
    fn first_attr(&self, record: &RawRecord) -> Result<&Attr, Error> {
        let first = self.events.first().map(|first| &first.decoder.attr);
        first.ok_or_else(|| record.damaged("comes before the description of any event"))
    }

    #[inline]
    pub(super) fn of_sample(&mut self, record: &RawRecord) -> Result<&mut Evsel, Error> {
        if self.events.len() == 1 {
            return Ok(&mut self.events[0]);
        }
        let attr = self.first_attr(record)?;
        let position = match (attr.has(IDENTIFIER), attr.has(ID)) {
            (true, _) => 0,
            (_, true) => attr.count(IP | TID | TIME | ADDR) as usize,
            _ => return Err(record.damaged("does not say which event it is of")),
        };
        let index = match word(record.body, position) {
            // perf gives that id to what it makes up itself.
            Some(0) => Some(0),
            id => id.and_then(|id| self.index_of(id)),
        };
        let index = index.ok_or_else(|| record.damaged("is of an event that the file lacks"))?;
        Ok(&mut self.events[index])
    }

    pub(super) fn of_side_band(&mut self, record: &RawRecord) -> Result<&mut Evsel, Error> {
        let attr = self.first_attr(record)?;
        let from_end = match attr.has(IDENTIFIER) {
            true => 1,
            false => 1 + attr.count(STREAM_ID | CPU) as usize,
        };
        let has_id = attr.sample_id_all && attr.has(ID | IDENTIFIER);
        let position = (record.body.len() / 8).checked_sub(from_end);
        let id = position.and_then(|position| word(record.body, position).filter(|_| has_id));
        let index = id.and_then(|id| self.index_of(id)).unwrap_or(0);
        Ok(&mut self.events[index])
    }

    /// Does [`Evsel::identify`] for each, and checks that there is something to read.
    pub(super) fn identify(
        &mut self,
        features: &Features,
        only: Option<&str>,
    ) -> Result<(), Error> {
        if self.events.is_empty() {
            let why = "it is truncated before the description of its first event";
            return Err(Error::PerfData(why.into()));
        }
        for event in &mut self.events {
            event.identify(features, only);
        }
        match only {
            Some(name) if self.wanted().next().is_none() => {
                let all = self.events.iter().filter(|event| event.takes_samples());
                let names = Vec::from_iter(all.map(|event| &*event.name)).join(", ");
                let why = format!("it has no event {name}, but only: {names}");
                Err(Error::Options(printable(&why).into()))
            }
            _ => Ok(()),
        }
    }

    /// The events whose samples the reader gives.
    pub(super) fn wanted(&self) -> impl Iterator<Item = &Evsel> + Clone {
        (self.events.iter()).filter(|event| event.is_wanted && event.takes_samples())
    }
}

#[inline]
fn word(body: &[u8], position: usize) -> Option<u64> {
    Cursor(body.get(8 * position..)?).u64().ok()
}
