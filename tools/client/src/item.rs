// SPDX-License-Identifier: MIT OR GPL-2.0

//! Parses a recording's records, each of which starts with a `struct ibs_header`.

use std::ffi::OsStr;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;

use ibs_trace::{Event, Exec, Exit, Fork, Gap, GapCause, Mapping, Name, Stack, Unmap};

use crate::abi::{self, ibs_gap_record, ibs_header, ibs_mapping_record, ibs_task_record};
use crate::{Engine, Record};

const HEADER: usize = size_of::<ibs_header>();

/// What a recording delivers. Rings are not in step, so order items by their `tsc`.
#[derive(Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// Samples.
    Samples(Samples<'a>),
    /// A name, fork, exec, exit, mapping, unmapping or gap, as a trace stores it.
    Event(Event),
}

/// Consecutive samples of one engine.
#[derive(Clone, Copy, Debug)]
pub struct Samples<'a> {
    engine: Engine,
    /// The size of each, with its header.
    size: usize,
    /// Where the stack is in each, or 0.
    stack_offset: usize,
    bytes: &'a [u8],
}

impl<'a> Samples<'a> {
    /// The engine.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The bytes of each record without its header: at least [`Engine::record_size`] of them.
    #[inline]
    pub fn bytes(&self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let records = self.bytes.chunks_exact(self.size);
        records.map(|record| &record[HEADER..])
    }

    /// The first `SIZE` of [those bytes](Self::bytes), which is the fastest way to copy them.
    ///
    /// # Panics
    ///
    /// May panic if `SIZE` is above [`Engine::record_size`].
    #[inline]
    pub fn arrays<const SIZE: usize>(&self) -> impl ExactSizeIterator<Item = &'a [u8; SIZE]> {
        let first = |record: &'a [u8]| record.first_chunk().expect("a record has SIZE bytes");
        self.bytes().map(first)
    }

    /// The bytes of each record's `struct ibs_stack`, unchecked, if the records have one.
    #[inline]
    pub fn stack_bytes(&self) -> Option<impl ExactSizeIterator<Item = &'a [u8]>> {
        let offset = (1..self.size)
            .contains(&self.stack_offset)
            .then_some(self.stack_offset)?;
        Some((self.bytes.chunks_exact(self.size)).map(move |record| &record[offset..]))
    }

    /// The call stack of each record, if [the recording takes them](crate::Recording::set_call_graph).
    #[inline]
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = Option<Stack<'a>>> {
        let mut stacks = self.stack_bytes();
        (self.bytes()).map(move |_| Stack::from_bytes(stacks.as_mut()?.next()?))
    }

    /// Each record.
    pub fn records(&self) -> impl ExactSizeIterator<Item = Record> + 'a {
        let engine = self.engine;
        self.bytes()
            .map(move |bytes| Record::from_bytes(engine, bytes))
    }
}

/// The integer `$member` of the struct `$type` at the start of `$bytes`.
macro_rules! get {
    ($bytes:expr, $type:ty, $member:ident as $integer:ty) => {
        <$integer>::from_ne_bytes(array($bytes, offset_of!($type, $member)))
    };
}

/// The bytes at `offset`, or zeros if the record is too short to have them.
#[inline]
fn array<const LENGTH: usize>(bytes: &[u8], offset: usize) -> [u8; LENGTH] {
    let found = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    found.copied().unwrap_or([0; LENGTH])
}

/// The size of the first record. If its header makes no sense, all of `bytes` count as that record.
#[inline]
pub(crate) fn first_size(bytes: &[u8]) -> usize {
    match get!(bytes, ibs_header, size as u16).into() {
        size if size % HEADER == 0 && (HEADER..=bytes.len()).contains(&size) => size,
        _ => bytes.len(),
    }
}

/// Hands over the first record, and those after it if they are samples of the same engine. Says
/// how many bytes that was.
#[inline]
pub(crate) fn parse(bytes: &[u8], visit: &mut impl FnMut(Item<'_>)) -> usize {
    let size = first_size(bytes);
    let engine = match get!(bytes, ibs_header, type_ as u32) {
        abi::IBS_RECORD_OP => Engine::Op,
        abi::IBS_RECORD_FETCH => Engine::Fetch,
        abi::IBS_RECORD_PEBS => Engine::Pebs,
        kind => {
            let events = events(kind, &bytes[..size]).into_iter().flatten();
            events.for_each(|event| visit(Item::Event(event)));
            return size;
        }
    };
    if size < HEADER + engine.record_size() {
        return size;
    }
    let header: [u8; HEADER] = array(bytes, 0);
    let is_alike = |record: &&[u8]| array(record, 0) == header;
    let length = size * bytes.chunks_exact(size).take_while(is_alike).count();
    visit(Item::Samples(Samples {
        engine,
        size,
        stack_offset: get!(bytes, ibs_header, misc as u16).into(),
        bytes: &bytes[..length],
    }));
    length
}

/// A trace gives a name an event of its own, so a fork or an exec makes two.
fn events(kind: u32, record: &[u8]) -> [Option<Event>; 2] {
    // Task and mapping records start alike.
    let tsc = get!(record, ibs_task_record, tsc as u64);
    let pid = get!(record, ibs_task_record, pid as i32);
    let tid = get!(record, ibs_task_record, tid as i32);
    let name = || {
        let mut name = Name::default();
        let text: [u8; 16] = array(record, offset_of!(ibs_task_record, name));
        (name.tsc, name.pid, name.tid) = (tsc, pid, tid);
        name.name = String::from_utf8_lossy(until_nul(&text)).into();
        Some(name.into())
    };
    match kind {
        abi::IBS_RECORD_NAME => [name(), None],
        abi::IBS_RECORD_FORK => {
            let mut fork = Fork::default();
            (fork.tsc, fork.pid, fork.tid) = (tsc, pid, tid);
            fork.parent = get!(record, ibs_task_record, parent_pid as i32);
            [Some(fork.into()), name()]
        }
        abi::IBS_RECORD_EXEC => {
            let mut exec = Exec::default();
            (exec.tsc, exec.pid) = (tsc, pid);
            [Some(exec.into()), name()]
        }
        abi::IBS_RECORD_EXIT => {
            let mut exit = Exit::default();
            (exit.tsc, exit.pid, exit.tid) = (tsc, pid, tid);
            [Some(exit.into()), None]
        }
        abi::IBS_RECORD_MAPPING => [Some(mapping(record).into()), None],
        abi::IBS_RECORD_UNMAP => {
            let (gone, mut unmap) = (mapping(record), Unmap::default());
            (unmap.tsc, unmap.pid, unmap.start, unmap.end) = (tsc, pid, gone.start, gone.end);
            [Some(unmap.into()), None]
        }
        abi::IBS_RECORD_GAP => [Some(gap(record, tsc, tid).into()), None],
        _ => [None, None],
    }
}

fn gap(record: &[u8], tsc: u64, tid: i32) -> Gap {
    let mut gap = Gap::default();
    gap.tid = Some(tid);
    match get!(record, ibs_gap_record, cause as u32) {
        abi::IBS_GAP_UNFOLLOWED => {
            (gap.cause, gap.start, gap.count) = (GapCause::Unfollowed, tsc, 1)
        }
        abi::IBS_GAP_LATE => (gap.cause, gap.end, gap.count) = (GapCause::Late, tsc, 1),
        abi::IBS_GAP_SHARED => {
            (gap.cause, gap.end) = (GapCause::Shared, tsc);
            gap.engine = Some(match get!(record, ibs_gap_record, device as u32) {
                abi::IBS_DEVICE_OP => Engine::Op,
                abi::IBS_DEVICE_FETCH => Engine::Fetch,
                _ => Engine::Pebs,
            });
            gap.enabled_ns = get!(record, ibs_gap_record, enabled_ns as u64);
            let running_ns = get!(record, ibs_gap_record, running_ns as u64);
            gap.missing_ns = gap.enabled_ns.saturating_sub(running_ns);
        }
        _ => {}
    }
    gap
}

fn mapping(record: &[u8]) -> Mapping {
    let flags = get!(record, ibs_mapping_record, flags as u32);
    let build_id: [u8; 32] = array(record, offset_of!(ibs_mapping_record, build_id));
    let build_id_size = get!(record, ibs_mapping_record, build_id_size as u16);
    let name_offset = get!(record, ibs_mapping_record, name_offset as u16);
    let mut path = until_nul(record.get(name_offset.into()..).unwrap_or_default());
    if build_id_size > 0 {
        // The file may be put back before the report, which checks its build id anyway.
        path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    }

    let mut mapping = Mapping::default();
    mapping.lazy = true;
    mapping.tsc = get!(record, ibs_mapping_record, tsc as u64);
    mapping.pid = get!(record, ibs_mapping_record, pid as i32);
    mapping.start = get!(record, ibs_mapping_record, start as u64);
    mapping.end = get!(record, ibs_mapping_record, end as u64);
    mapping.offset = get!(record, ibs_mapping_record, offset as u64);
    mapping.file_size = get!(record, ibs_mapping_record, file_size as u64);
    mapping.modified_ns = get!(record, ibs_mapping_record, modified_ns as i64);
    mapping.device = get!(record, ibs_mapping_record, device as u64);
    mapping.inode = get!(record, ibs_mapping_record, inode as u64);
    mapping.executable = flags & abi::IBS_MAPPING_EXEC != 0;
    mapping.writable = flags & abi::IBS_MAPPING_WRITE != 0;
    mapping.shared = flags & abi::IBS_MAPPING_SHARED != 0;
    mapping.path = OsStr::from_bytes(path).into();
    mapping.build_id = build_id.into_iter().take(build_id_size.into()).collect();
    mapping
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, size: u16, members: &[(usize, &[u8])]) -> Vec<u8> {
        let mut record = vec![0; size.into()];
        let header = [(0, &kind.to_le_bytes()[..]), (6, &size.to_le_bytes())];
        for (offset, bytes) in header.iter().chain(members) {
            record[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        record
    }

    fn describe(mut bytes: &[u8]) -> Vec<String> {
        let mut found = Vec::new();
        let mut visit = |item: Item<'_>| {
            found.push(match item {
                Item::Samples(samples) => {
                    format!("{} {}", samples.bytes().len(), samples.engine().name())
                }
                Item::Event(Event::Fork(f)) => format!("{}/{} from {}", f.pid, f.tid, f.parent),
                Item::Event(Event::Name(n)) => format!("{} is {} at {}", n.tid, n.name, n.tsc),
                Item::Event(Event::Mapping(m)) => format!("{:?} {:?}", m.path, m.build_id),
                other => panic!("{other:?}"),
            })
        };
        while !bytes.is_empty() {
            bytes = &bytes[parse(bytes, &mut visit)..];
        }
        found
    }

    #[test]
    fn samples_come_in_runs_and_may_have_grown() {
        let (op, longer) = (record(2, 128, &[]), record(2, 136, &[]));
        let (fetch, unknown, short) = (record(3, 72, &[]), record(99, 16, &[]), record(2, 64, &[]));
        let bytes = [&op, &op, &fetch, &unknown, &short, &longer].map(Vec::as_slice);
        assert_eq!(describe(&bytes.concat()), ["2 op", "1 fetch", "1 op"]);
    }

    #[test]
    fn a_fork_gives_the_name_too() {
        let ids = [7, 0, 0, 0, 6, 0, 0, 0, 5, 0, 0, 0, 4, 0, 0, 0];
        let fork = record(17, 48, &[(8, &[9]), (16, &ids), (32, b"pool")]);
        assert_eq!(describe(&fork), ["6/7 from 4", "7 is pool at 9"]);
    }

    #[test]
    fn a_deleted_file_keeps_its_path_only_if_it_has_a_build_id() {
        let mapping = |build_id_size| {
            let members = [
                (offset_of!(ibs_mapping_record, name_offset), &[200][..]),
                (offset_of!(ibs_mapping_record, build_id_size), build_id_size),
                (offset_of!(ibs_mapping_record, build_id), &[1, 2, 3]),
                (200, b"/a (deleted)"),
            ];
            describe(&record(20, 216, &members))
        };
        assert_eq!(mapping(&[2]), [r#""/a" [1, 2]"#]);
        assert_eq!(mapping(&[0]), [r#""/a (deleted)" []"#]);
    }

    #[test]
    fn a_threads_gap_has_its_cause_and_its_missing_time() {
        let gap = |cause| {
            let members = [
                (offset_of!(ibs_gap_record, tsc), &[9][..]),
                (offset_of!(ibs_gap_record, tid), &[7]),
                (offset_of!(ibs_gap_record, cause), &[cause]),
                (offset_of!(ibs_gap_record, device), &[1]),
                (offset_of!(ibs_gap_record, enabled_ns), &[50]),
                (offset_of!(ibs_gap_record, running_ns), &[20]),
            ];
            let [Some(Event::Gap(g)), None] = events(22, &record(22, 48, &members)) else {
                panic!();
            };
            (g.cause, g.tid, g.engine, g.start..g.end, g.missing_ns)
        };
        let (shared, fetch) = (GapCause::Shared, Some(Engine::Fetch));
        assert_eq!(gap(2), (shared, Some(7), fetch, 0..9, 30));
        let (cause, _, _, time, _) = gap(1);
        assert_eq!((cause, time.start), (GapCause::Unfollowed, 9));
        assert_eq!(gap(3), (GapCause::Late, Some(7), None, 0..9, 0));
    }

    #[test]
    fn a_header_without_a_size_ends_the_parsing() {
        assert_eq!(parse(&[0; 24], &mut |item| panic!("{item:?}")), 24);
    }
}
