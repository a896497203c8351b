// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes traces. The register bits are spelled out here, so as not to lean on the decoder.

use ibs_analysis::{Options, Report};
use ibs_core::abi::ibs_op;
use ibs_trace::{Event, Header, Mapping, RawRecord, Reader, Writer};
use std::io::Cursor;
use std::ops::Range;

pub const PID: i32 = 100;

// OpData2, from Zen 4.
pub const MODIFIED_IN_CCX: u64 = 1;
pub const MODIFIED_IN_PEER: u64 = 2;
pub const CLEAN_IN_PEER: u64 = 2 | 1 << 5;
pub const LOCAL_DRAM: u64 = 3;
pub const REMOTE_DRAM: u64 = 3 | 1 << 4;
pub const CXL: u64 = 1 << 6;

// OpData3.
pub const LOAD: u64 = 1 << 0;
pub const STORE: u64 = 1 << 1;
pub const WALK: u64 = 1 << 2 | 1 << 3;
pub const MISS: u64 = 1 << 7 | 1 << 20;
pub const LOCKED: u64 = 1 << 15;
pub const HAS_ADDRESSES: u64 = 1 << 17 | 1 << 18;
pub const PREFETCH: u64 = 1 << 21;
pub const EIGHT_BYTES: u64 = 4 << 22;

pub fn zen(generation: u32) -> Header {
    let mut header = Header::default();
    let processor = &mut header.processor;
    (processor.family, processor.model, processor.capabilities) = match generation {
        2 => (0x17, 0x31, 0x3ff),
        3 => (0x19, 0x01, 0x3ff),
        _ => (0x19, 0x11, 0xbff),
    };
    header.clock.tsc_khz = 1;
    header
}

/// An op that neither branches nor accesses memory.
pub fn op(ip: u64) -> ibs_op {
    ibs_op {
        op_ctl: 0x100,
        op_rip: ip,
        tsc: 1000,
        pid: PID,
        tid: PID,
        ..Default::default()
    }
}

pub fn access(ip: u64, address: u64, kind: u64) -> ibs_op {
    ibs_op {
        op_data3: kind | HAS_ADDRESSES | EIGHT_BYTES,
        dc_lin_ad: address,
        ..op(ip)
    }
}

pub fn miss(ip: u64, address: u64, source: u64, cycles: u64) -> ibs_op {
    ibs_op {
        op_data2: source,
        ..access(ip, address, LOAD | MISS | cycles << 32)
    }
}

/// An event, or another struct that can gain members, with some of them set.
macro_rules! with {
    ($type:ident { $($member:ident: $value:expr),* $(,)? }) => {{
        let mut made = ibs_trace::$type::default();
        $(made.$member = $value;)*
        made
    }};
}
pub(crate) use with;

pub fn mapping(range: Range<u64>, path: &str) -> Mapping {
    with!(Mapping {
        pid: PID,
        start: range.start,
        end: range.end,
        path: path.into()
    })
}

pub struct Trace(Writer<Vec<u8>>);

impl Trace {
    pub fn new(header: &Header) -> Self {
        Self(Writer::new(Vec::new(), header).unwrap())
    }

    pub fn add<R: RawRecord + Copy>(&mut self, times: usize, record: R) -> &mut Self {
        self.0.write_records(&vec![record; times]).unwrap();
        self
    }

    pub fn add_all<R: RawRecord>(&mut self, records: &[R]) {
        self.0.write_records(records).unwrap();
    }

    pub fn event(&mut self, event: impl Into<Event>) -> &mut Self {
        self.0.write_event(event).unwrap();
        self
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.into_inner()
    }

    pub fn report(self) -> Report {
        self.report_with(&Options::default())
    }

    pub fn report_with(self, options: &Options) -> Report {
        let bytes = self.0.into_inner();
        let open = || Reader::new(Cursor::new(bytes.clone()), &Default::default());
        ibs_analysis::analyse(&mut open().unwrap(), open, options).unwrap()
    }
}
