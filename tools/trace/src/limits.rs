// SPDX-License-Identifier: MIT OR GPL-2.0

//! The limits on what a header or an event holds, whichever kind of file it is from.
//!
//! Each is far above what a recorder writes. They keep a file from costing more time or memory than
//! its size suggests. `docs/trace-format.md` lists them.

use crate::{Error, Event, Header, Mapping, Warning};
use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// What is counted, and how many there may be.
type Limit = (&'static str, usize);

const NAME: Limit = ("bytes in a name", 4096);
const PATH: Limit = ("bytes in a path", 16 << 10);
const SYMBOL: Limit = ("bytes in the name of a function", 64 << 10);
const BUILD_ID: Limit = ("bytes in a build id", 1024);
const SYMBOLS: Limit = ("symbols in an event", crate::list::MAX_ENTRIES);
const FRAMES: Limit = ("frames in the stack of an allocation", 1024);
const REASONS: Limit = ("reasons for dropping samples", 256);
const STREAMS: Limit = ("streams", 64);
const IDS: Limit = ("CPUs, nodes or tasks in a list", 1 << 16);
const COUNTERS: Limit = ("counters", 1024);

/// Ends a text that has been cut.
pub(crate) const MARK: &str = "…";

/// Cuts headers and events down to the limits.
#[derive(Default)]
pub(crate) struct Limits {
    counters: HashSet<String>,
    /// What has been cut, until the reader takes it.
    pub(crate) warnings: Vec<Warning>,
}

impl Limits {
    pub(crate) fn header(&mut self, header: &mut Header) {
        let (processor, host, tasks) = (&mut header.processor, &mut header.host, &mut header.tasks);
        self.list(&mut header.streams, STREAMS);
        let names = [
            &mut header.writer,
            &mut header.backend,
            &mut processor.vendor,
            &mut processor.name,
            &mut host.name,
            &mut host.kernel_release,
        ];
        let events = header.streams.iter_mut().map(|stream| &mut stream.name);
        (names.into_iter().chain(events)).for_each(|name| self.text(name, NAME));
        (tasks.cgroup.iter_mut()).for_each(|path| self.text(path, PATH));
        self.list(&mut header.cpus, IDS);
        self.list(&mut tasks.processes, IDS);
        self.list(&mut tasks.threads, IDS);
        if let Some(&first_too_many) = host.nodes.keys().nth(IDS.1) {
            host.nodes.split_off(&first_too_many);
            self.warn(IDS);
        }
        (host.nodes.values_mut()).for_each(|cpus| self.list(cpus, IDS));
    }

    pub(crate) fn event(&mut self, event: &mut Event) -> Result<(), Error> {
        match event {
            Event::Name(thread) => self.text(&mut thread.name, NAME),
            Event::Gap(gap) => self.text(&mut gap.detail, NAME),
            Event::Mapping(mapping) => self.mapping(mapping),
            Event::HeapBinary(binary) => self.mapping(&mut binary.mapping),
            Event::StoredFile(part) => self.text(&mut part.key, PATH),
            Event::Kernel(kernel) => {
                self.text(&mut kernel.boot_id, NAME);
                self.list(&mut kernel.build_id, BUILD_ID);
            }
            Event::KernelSymbols(some) => {
                self.list(&mut some.symbols, SYMBOLS);
                for one in &mut some.symbols {
                    self.symbol(&mut one.name, &mut one.module, &mut one.build_id);
                }
            }
            Event::CodeSymbols(some) => {
                self.list(&mut some.symbols, SYMBOLS);
                for one in &mut some.symbols {
                    self.symbol(&mut one.name, &mut one.module, &mut one.build_id);
                    (one.files.iter_mut()).for_each(|path| self.text(path, PATH));
                }
            }
            Event::HeapStack(stack) => {
                self.text(&mut stack.name, NAME);
                self.list(&mut stack.frames, FRAMES);
            }
            Event::Account(account) => {
                self.list(&mut account.filtered, REASONS);
                self.list(&mut account.discarded, REASONS);
            }
            Event::Counter(counter) => {
                self.text(&mut counter.name, NAME);
                self.counters.insert(counter.name.clone());
                if self.counters.len() > COUNTERS.1 {
                    return Err(Error::PastLimit(COUNTERS.0, COUNTERS.1));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn mapping(&mut self, mapping: &mut Mapping) {
        self.list(&mut mapping.build_id, BUILD_ID);
        if mapping.path.as_os_str().len() > PATH.1 {
            let bytes = &mapping.path.as_os_str().as_encoded_bytes()[..PATH.1];
            mapping.path = PathBuf::from(OsString::from_vec([bytes, MARK.as_bytes()].concat()));
            self.warn(PATH);
        }
    }

    fn symbol(&mut self, name: &mut String, module: &mut String, build_id: &mut Vec<u8>) {
        self.text(name, SYMBOL);
        self.text(module, NAME);
        self.list(build_id, BUILD_ID);
    }

    fn text(&mut self, text: &mut String, limit: Limit) {
        if text.len() > limit.1 {
            let kept = (0..=limit.1).rev().find_map(|end| text.get(..end));
            *text = [kept.unwrap_or_default(), MARK].concat();
            self.warn(limit);
        }
    }

    fn list<T>(&mut self, list: &mut Vec<T>, limit: Limit) {
        if list.len() > limit.1 {
            list.truncate(limit.1);
            list.shrink_to_fit();
            self.warn(limit);
        }
    }

    fn warn(&mut self, (what, limit): Limit) {
        let warning = Warning::PastLimit(what, limit);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
