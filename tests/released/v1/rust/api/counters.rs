// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs_client::counters`.

use std::fmt::{Debug, Display};

use ibs_client::counters::{
    raw_event, Encoding, Error, Event, FetchRequest, Modes, OpRequest, Pmu, Register, Request,
};

traits! { Encoding: Clone, Debug, Default, Eq, Send, Sync }
fields! { Encoding:
    controls: Vec<Register>, data: Vec<Register>, fetch_base: Option<usize>, op_base: Option<usize>,
}

traits! { Error:
    Clone, Debug, Display, Eq, From<ibs_client::Refusal>, Send, Sync, std::error::Error,
}
variants! { Error:
    UnknownCpu, Empty, NoMode, TooMany { events: usize, counters: u32 }, NoCounter(u16),
    Absent(String), Combination(String), Unknown { word: String, choices: String },
    Range(ibs_client::Refusal),
}

traits! { Event: Copy, Debug, Default, Eq, Send, Sync }
fields! { Event:
    code: u16, unit_mask: u8, modes: Modes, edge: bool, invert: bool, counter_mask: u8, guest: bool,
    host: bool,
}
methods! { Event:
    fn new(u16, u8) -> Event;
    fn parse(&Pmu, &str) -> Result<Event, Error>;
    fn encode(&Event, &Pmu, Modes) -> Result<u64, Error>;
}

traits! { FetchRequest: Copy, Debug, Eq, Into<ibs_client::Config>, Send, Sync }
all_fields! { FetchRequest: period: u64, randomize: bool }

traits! { Modes: Copy, Debug, Default, Eq, Send, Sync }
flags! { Modes(u8): USER, KERNEL }

traits! { OpRequest: Copy, Debug, Eq, Into<ibs_client::Config>, Send, Sync }
all_fields! { OpRequest: period: u64, count_ops: bool }

traits! { Pmu: Copy, Debug, Eq, Send, Sync }
methods! { Pmu:
    fn amd(u32, u32, u32) -> Result<Pmu, Error>;
    fn intel() -> Pmu;
    fn of(&ibs_client::Info) -> Result<Pmu, Error>;
    fn counters(&Pmu) -> u32;
}

traits! { Register: Copy, Debug, Eq, Send, Sync }
fields! { Register: number: u32, address: u32, value: u64, rdpmc: Option<u32> }

traits! { Request: Clone, Debug, Default, Eq, Send, Sync }
fields! { Request:
    events: Vec<Event>, default_modes: Modes, unavailable: u32, fetch: Option<FetchRequest>,
    op: Option<OpRequest>,
}
methods! { Request:
    fn encode(&Request, &Pmu) -> Result<Encoding, Error>;
}

const _: fn(&str) -> Option<u64> = raw_event;

fn event_names(pmu: &Pmu) -> impl Iterator<Item = &'static str> + '_ {
    pmu.event_names()
}
