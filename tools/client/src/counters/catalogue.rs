// SPDX-License-Identifier: MIT OR GPL-2.0

//! The events that have names. Any other can be given by its code.
//!
//! The Zen codes are those of Linux's `tools/perf/pmu-events`.

use std::ops::RangeInclusive;

use Generation::{Intel, Zen, Zen3, Zen4, Zen6, K8};

/// The CPUs that share a set of events, oldest AMD first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Generation {
    K8,
    Family10h,
    Zen,
    Zen3,
    Zen4,
    Zen6,
    Intel,
}

pub(super) struct Named {
    pub(super) name: &'static str,
    pub(super) on: RangeInclusive<Generation>,
    pub(super) code: u16,
    pub(super) masks: Masks,
}

pub(super) enum Masks {
    Fixed(u8),
    /// Any of these together; by default, all that the CPU has.
    AnyOf(&'static [Mask]),
    /// One of these; by default, the first.
    OneOf(&'static [Mask]),
}

/// A unit mask's name, its bits, and the first generation to have it.
pub(super) type Mask = (&'static str, u8, Generation);

const fn event(
    name: &'static str,
    on: RangeInclusive<Generation>,
    code: u16,
    masks: Masks,
) -> Named {
    Named {
        name,
        on,
        code,
        masks,
    }
}

const PLAIN: Masks = Masks::Fixed(0);

#[rustfmt::skip]
pub(super) static EVENTS: &[Named] = &[
    event("cycles",        K8..=Zen6,     0x76,  PLAIN),
    event("cycles",        Intel..=Intel, 0x3c,  PLAIN),
    event("instructions",  K8..=Intel,    0xc0,  PLAIN),
    event("ops",           K8..=Zen6,     0xc1,  PLAIN),
    event("branches",      K8..=Zen6,     0xc2,  PLAIN),
    event("branches",      Intel..=Intel, 0xc4,  PLAIN),
    event("branch-misses", K8..=Zen6,     0xc3,  PLAIN),
    event("branch-misses", Intel..=Intel, 0xc5,  PLAIN),
    event("cache-references", Intel..=Intel, 0x2e, Masks::Fixed(0x4f)),
    event("cache-misses",  Intel..=Intel, 0x2e,  Masks::Fixed(0x41)),
    event("dispatches",    Zen..=Zen6,    0x29,  Masks::AnyOf(&[
        ("load", 0x01, Zen), ("store", 0x02, Zen), ("load-store", 0x04, Zen),
    ])),
    event("l1-fills",      Zen3..=Zen6,   0x44,  Masks::AnyOf(&[
        ("l2", 0x01, Zen3), ("l3", 0x02, Zen3), ("peer-cache", 0x04, Zen3),
        ("local-dram", 0x08, Zen3), ("remote-cache", 0x10, Zen3), ("remote-dram", 0x40, Zen3),
        ("cxl", 0x80, Zen4),
    ])),
    event("icache",        Zen3..=Zen4,   0x18e, Masks::OneOf(&[
        ("all", 0x1f, Zen3), ("hit", 0x07, Zen3), ("miss", 0x18, Zen3),
    ])),
];

pub(super) fn events(generation: Generation) -> impl Iterator<Item = &'static Named> {
    EVENTS
        .iter()
        .filter(move |event| event.on.contains(&generation))
}
