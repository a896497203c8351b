// SPDX-License-Identifier: MIT OR GPL-2.0

//! One core event, from its name to its control word.

use bitflags::bitflags;
use ibs_core::events::{EventSelect, AMD_EVENT_BITS};

use super::catalogue::{self, Mask, Masks, Named};
use super::error::{within, Error};
use super::pmu::Pmu;

bitflags! {
    /// The privilege levels in which an event counts. The hardware cannot tell rings 1 and 2 apart.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Modes: u8 {
        /// User mode.
        const USER = 1;
        /// Kernel mode.
        const KERNEL = 2;
    }
}

/// What one counter counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The event code: 12 bits from AMD's family 10h on, else 8.
    pub code: u16,
    /// The unit mask.
    pub unit_mask: u8,
    /// Where it counts; if empty, wherever the request does.
    pub modes: Modes,
    /// Counts how often the condition starts, not how long it holds.
    pub edge: bool,
    /// Counts the cycles below `counter_mask`.
    pub invert: bool,
    /// If not 0, counts the cycles that have at least so many events.
    pub counter_mask: u8,
    /// Counts in guests. With neither this nor `host`, or with both, it counts everywhere.
    pub guest: bool,
    /// Counts outside guests.
    pub host: bool,
}

impl Event {
    /// An event by its numbers.
    pub fn new(code: u16, unit_mask: u8) -> Self {
        Self {
            code,
            unit_mask,
            ..Self::default()
        }
    }

    /// Reads `NAME` or perf's raw form `rHEX`, each with any `:WORD`s after it.
    ///
    /// A word is a unit mask's name, `u`, `k`, `uk`, `edge`, `inv`, `cmask=N`, `guest` or `host`.
    pub fn parse(pmu: &Pmu, text: &str) -> Result<Self, Error> {
        let text = text.to_ascii_lowercase().replace('_', "-");
        let mut words = text.split(':').map(str::trim);
        let name = words.next().unwrap_or_default();
        let (mut event, named) = match raw_event(name) {
            Some(raw) => (Self::from_raw(raw)?, None),
            None => find(pmu, name).map(|named| (Self::new(named.code, 0), Some(named)))?,
        };
        let known = match named.map(|named| &named.masks) {
            Some(Masks::AnyOf(masks) | Masks::OneOf(masks)) => *masks,
            _ => &[],
        };
        let mut chosen = Vec::new();
        for word in words {
            match known.iter().find(|mask| mask.0 == word) {
                Some(mask) => chosen.push(*mask),
                None => event.modify(word, known)?,
            }
        }
        if let Some(named) = named {
            event.unit_mask = unit_mask(pmu, named, chosen)?;
        }
        Ok(event)
    }

    /// The control word, with its enable and interrupt bits set.
    ///
    /// `default_modes` apply if the event has none of its own.
    pub fn encode(&self, pmu: &Pmu, default_modes: Modes) -> Result<u64, Error> {
        let modes = if self.modes.is_empty() {
            default_modes
        } else {
            self.modes
        };
        if !modes.intersects(Modes::all()) {
            return Err(Error::NoMode);
        }
        within("the event code", self.code.into(), 0, 0xfff, 1)?;
        within(
            "the counter mask",
            self.counter_mask.into(),
            0,
            pmu.max_counter_mask().into(),
            1,
        )?;
        let [code_low, code_high] = self.code.to_le_bytes();
        if !pmu.has_high_bits() && code_high != 0 {
            return Err(Error::Absent(format!("event {:#x}", self.code)));
        }
        if !pmu.has_high_bits() && (self.guest || self.host) {
            return Err(Error::Absent("separate guest and host counts".into()));
        }
        Ok(EventSelect::new()
            .with_code(code_low)
            .with_code_high(code_high)
            .with_unit_mask(self.unit_mask)
            .with_user(modes.contains(Modes::USER))
            .with_kernel(modes.contains(Modes::KERNEL))
            .with_edge(self.edge)
            .with_invert(self.invert)
            .with_counter_mask(self.counter_mask)
            .with_guest_only(self.guest)
            .with_host_only(self.host)
            .with_interrupt(true)
            .with_enable(true)
            .into())
    }

    fn from_raw(raw: u64) -> Result<Self, Error> {
        if raw & !AMD_EVENT_BITS != 0 {
            let refusal = crate::Refusal {
                field: "a raw event".into(),
                allowed: crate::Allowed::Bits(AMD_EVENT_BITS),
            };
            return Err(refusal.into());
        }
        let ctl = EventSelect::from(raw);
        Ok(Self {
            edge: ctl.edge(),
            invert: ctl.invert(),
            counter_mask: ctl.counter_mask(),
            ..Self::new(
                u16::from_le_bytes([ctl.code(), ctl.code_high()]),
                ctl.unit_mask(),
            )
        })
    }

    fn modify(&mut self, word: &str, masks: &[Mask]) -> Result<(), Error> {
        match word {
            "u" => self.modes |= Modes::USER,
            "k" => self.modes |= Modes::KERNEL,
            "uk" | "ku" => self.modes = Modes::all(),
            "edge" => self.edge = true,
            "inv" => self.invert = true,
            "guest" => self.guest = true,
            "host" => self.host = true,
            _ => {
                let value =
                    word.strip_prefix("cmask=")
                        .and_then(|value| match value.strip_prefix("0x") {
                            Some(digits) => u64::from_str_radix(digits, 16).ok(),
                            None => value.parse().ok(),
                        });
                let modifiers = ["u", "k", "edge", "inv", "cmask=N", "guest", "host"];
                let value = value.ok_or_else(|| {
                    unknown(word, masks.iter().map(|mask| mask.0).chain(modifiers))
                })?;
                self.counter_mask = within("the counter mask", value, 0, u8::MAX.into(), 1)? as u8;
            }
        }
        Ok(())
    }
}

/// The number in perf's raw form of an event, `rHEX`, or in `0xHEX`.
pub fn raw_event(name: &str) -> Option<u64> {
    let digits = ["r0x", "r", "0x"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))?;
    u64::from_str_radix(digits, 16).ok()
}

fn find(pmu: &Pmu, name: &str) -> Result<&'static Named, Error> {
    let is_wanted = |event: &&Named| event.name == name;
    catalogue::events(pmu.generation())
        .find(is_wanted)
        .ok_or_else(|| match catalogue::EVENTS.iter().find(is_wanted) {
            Some(_) => Error::Absent(format!("the event {name}")),
            None => unknown(name, pmu.event_names().chain(["rHEX"])),
        })
}

fn unit_mask(pmu: &Pmu, event: &Named, mut chosen: Vec<Mask>) -> Result<u8, Error> {
    let is_present = |mask: &Mask| mask.2 <= pmu.generation();
    if let Some(mask) = chosen.iter().find(|mask| !is_present(mask)) {
        return Err(Error::Absent(format!(
            "the unit mask {}:{}",
            event.name, mask.0
        )));
    }
    chosen.dedup();
    match (&event.masks, chosen.len()) {
        (Masks::Fixed(bits), _) => return Ok(*bits),
        (Masks::AnyOf(masks), 0) => chosen.extend(masks.iter().copied().filter(is_present)),
        (Masks::OneOf(masks), 0) => chosen.extend(masks.first()),
        (Masks::OneOf(_), 2..) => return Err(Error::Combination(event.name.into())),
        _ => {}
    }
    Ok(chosen.iter().fold(0, |bits, mask| bits | mask.1))
}

fn unknown<'a>(word: &str, choices: impl Iterator<Item = &'a str>) -> Error {
    Error::Unknown {
        word: word.into(),
        choices: choices.collect::<Vec<_>>().join(", "),
    }
}
