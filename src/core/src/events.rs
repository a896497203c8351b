// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the driver asks perf for: PEBS events and core counters.

use crate::abi;
use crate::refusal::Refusal;
use crate::settings::Settings;
use bitfield_struct::bitfield;

/// AMD's PERF_CTL. Intel's PERFEVTSEL has the same low half.
#[bitfield(u64)]
pub struct EventSelect {
    pub code: u8,
    pub unit_mask: u8,
    pub user: bool,
    pub kernel: bool,
    pub edge: bool,
    __: bool,
    pub interrupt: bool,
    __: bool,
    pub enable: bool,
    pub invert: bool,
    pub counter_mask: u8,
    #[bits(4)]
    pub code_high: u8,
    #[bits(4)]
    __: u8,
    pub guest_only: bool,
    pub host_only: bool,
    #[bits(22)]
    __: u32,
}

const EVENT: EventSelect = EventSelect::new()
    .with_code(0xff)
    .with_unit_mask(0xff)
    .with_edge(true)
    .with_invert(true)
    .with_counter_mask(0xff);

/// The bits that name an event on both vendors' CPUs.
pub const EVENT_BITS: u64 = EVENT.into_bits();

/// The bits that name an event on AMD's, whose codes are longer.
pub const AMD_EVENT_BITS: u64 = EVENT.with_code_high(0xf).into_bits();

/// An event, in perf's terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields of perf_event_attr")]
pub struct Request {
    pub config: u64,
    pub config1: u64,
    pub period: u64,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_host: bool,
    pub exclude_guest: bool,
}

const COUNTER_FIELDS: [&str; abi::IBS_MAX_COUNTERS as usize] = [
    "counters[0].event",
    "counters[1].event",
    "counters[2].event",
    "counters[3].event",
    "counters[4].event",
    "counters[5].event",
];

/// The events that one opener may count.
#[derive(Clone, Copy, Debug)]
pub struct Countable(EventSelect);

impl Countable {
    /// A `confined` opener counts only user mode.
    pub fn new(amd: bool, confined: bool) -> Self {
        // Encoders set the interrupt and enable bits, which are perf's business.
        let allowed = EVENT
            .with_user(true)
            .with_kernel(!confined)
            .with_interrupt(true)
            .with_enable(true);
        Self(match amd {
            true => allowed
                .with_code_high(0xf)
                .with_guest_only(true)
                .with_host_only(true),
            false => allowed,
        })
    }

    /// The refusal of the event in `counters[index]`.
    pub fn refusal(self, index: usize) -> Refusal {
        let field = COUNTER_FIELDS.get(index).unwrap_or(&"count");
        Refusal::bits(field, self.0.into())
    }

    /// Translates the event in `counters[index]`.
    pub fn request(self, index: usize, event: u64) -> Result<Request, Refusal> {
        let select = EventSelect::from(event);
        if event & !self.0.into_bits() != 0 || !(select.user() || select.kernel()) {
            return Err(self.refusal(index));
        }
        Ok(Request {
            config: event & AMD_EVENT_BITS,
            exclude_user: !select.user(),
            exclude_kernel: !select.kernel(),
            // Both bits mean "everything" to hardware, but would mean "nothing" to perf.
            exclude_host: select.guest_only() && !select.host_only(),
            exclude_guest: select.host_only() && !select.guest_only(),
            ..Default::default()
        })
    }
}

/// An Intel model's load-latency event, and its store event if it has one.
fn memory_events(family: u32, model: u32) -> (u64, Option<u64>) {
    match (family, model) {
        // Nehalem and Westmere.
        (6, 0x1a | 0x1e | 0x1f | 0x25 | 0x2c | 0x2e | 0x2f) => (0x100b, None),
        // Haswell and Broadwell, the Skylakes, and Ice Lake to Rocket Lake.
        (6, 0x3c | 0x3d | 0x3f | 0x45..=0x47 | 0x4f | 0x56)
        | (6, 0x4e | 0x55 | 0x5e | 0x66 | 0x8e | 0x9e | 0xa5 | 0xa6)
        | (6, 0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7) => (0x01cd, Some(0x82d0)),
        // Parts with only Gracemont or later small cores.
        (6, 0xaf | 0xb6 | 0xbe | 0xdd) => (0x05d0, Some(0x06d0)),
        // Sandy Bridge and Ivy Bridge, and again from Sapphire Rapids and Alder Lake on.
        _ => (0x01cd, Some(0x02cd)),
    }
}

/// The lowest load-latency threshold that the hardware takes.
const LEAST_THRESHOLD: u32 = 3;

/// The refusal of a PEBS event that the CPU cannot sample.
pub fn unsupported_pebs_event(settings: &Settings) -> Refusal {
    match settings.config().event_type {
        abi::PEBS_EVENT_RAW => Refusal::bits("event", EVENT_BITS),
        _ => Refusal {
            field: "event_type",
            min: 0,
            max: abi::PEBS_EVENT_RAW.into(),
            step: 1,
        },
    }
}

/// The event that a PEBS device samples.
pub fn pebs_request(settings: &Settings) -> Result<Request, Refusal> {
    let (config, cpu) = (settings.config(), settings.cpu());
    let (loads, stores) = memory_events(cpu.family, cpu.model);
    let event = match config.event_type {
        abi::PEBS_EVENT_LOADS => loads,
        abi::PEBS_EVENT_STORES => stores.ok_or(unsupported_pebs_event(settings))?,
        _ => config.event,
    };
    let (require, min_latency) = match settings.hardware_may_filter() {
        true => (config.require, config.min_latency),
        false => (0, 0),
    };
    // Hardware keeps latencies above its threshold.
    let threshold = min_latency.saturating_sub(1).max(LEAST_THRESHOLD);
    Ok(Request {
        config: event,
        config1: if event == loads { threshold.into() } else { 0 },
        period: config.period,
        exclude_user: require & abi::IBS_REQUIRE_KERNEL != 0,
        exclude_kernel: require & abi::IBS_REQUIRE_USER != 0 || settings.is_confined(),
        exclude_host: false,
        exclude_guest: true,
    })
}
