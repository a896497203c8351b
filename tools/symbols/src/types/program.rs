// SPDX-License-Identifier: MIT OR GPL-2.0

//! The types of one binary's variables and accesses.

use super::callers::Callers;
use super::catalog::Catalog;
use super::enclosures::Enclosures;
use super::flow::{Arguments, Flow, Operand, Uses};
use super::shape::{Byte, Position};
use super::statics::{global, Statics};
use super::units::{Die, Units};
use super::variables::has_lost_parameter;
use crate::binary::Binary;
use crate::image::Image;
use foldhash::{HashMap, HashSet};

/// How many calls of a function are looked at for its arguments, and how many functions up.
const MAX_CALLS: usize = 8;
const MAX_CALL_DEPTH: usize = 3;

pub(super) struct Program {
    pub catalog: Catalog,
    enclosures: Enclosures,
    statics: Statics,
    image: Image,
    flows: HashMap<Die, Flow>,
    callers: Option<Callers>,
    /// The functions whose callers have been looked at.
    asked: HashSet<Die>,
}

impl Program {
    pub fn open(binary: &Binary) -> Option<Self> {
        let units = Units::new(binary.whole_dwarf()?, |load| binary.split_unit(load));
        Some(Self {
            catalog: Catalog::new(units),
            enclosures: Enclosures::default(),
            statics: Statics::read(&binary.image.elf)?,
            image: binary.image.clone(),
            flows: HashMap::default(),
            callers: None,
            asked: HashSet::default(),
        })
    }

    /// What is at a link-time address.
    pub fn global(&self, address: u64) -> Option<Position> {
        let (ty, offset) = global(&self.catalog, address)?;
        Some(Position::exact(Byte::new(&ty, offset)))
    }

    fn flow(&mut self, die: Die) -> &Flow {
        let follow = || {
            Flow::of(
                &self.catalog,
                &self.enclosures,
                &self.statics,
                &self.image,
                die,
                &Vec::new(),
            )
        };
        self.flows
            .entry(die)
            .or_insert_with(|| follow().unwrap_or_default())
    }

    /// The flow through each function that has code at `address`.
    fn flows(&mut self, address: u64) -> impl Iterator<Item = &Flow> {
        let functions = self.catalog.functions(address);
        functions.iter().for_each(|&die| _ = self.flow(die));
        functions.into_iter().map(|die| &self.flows[&die])
    }

    /// Follows a function again with what its callers pass. A compiler that knows them all may pass
    /// `*list` in place of `list`, and DWARF then has no variable for the register.
    fn ask_callers(&mut self, die: Die, depth: usize) -> Option<()> {
        let entry = self.catalog.units.entry(die)?;
        let start = entry.ranges().first()?.start;
        (self.asked.insert(die) && has_lost_parameter(&self.catalog, &entry)).then_some(())?;
        let scan = || Callers::scan(&self.catalog.index, &self.image);
        let calls = Vec::from_iter(
            self.callers
                .get_or_insert_with(scan)
                .of(start)
                .take(MAX_CALLS),
        );
        let mut passed = Arguments::new();
        for call in calls {
            for caller in self.catalog.functions(call) {
                if depth > 1 {
                    self.ask_callers(caller, depth - 1);
                }
                passed.extend(
                    self.flow(caller)
                        .calls
                        .get(&call)
                        .into_iter()
                        .flatten()
                        .cloned(),
                );
            }
        }
        let unnamed = &self.flow(die).unnamed;
        let is_agreed = |(register, target): &&(usize, _)| {
            let agrees = |other: &(usize, _)| other.0 != *register || other.1 == *target;
            unnamed.contains(register) && passed.iter().all(agrees)
        };
        let agreed = Vec::from_iter(passed.iter().filter(is_agreed).cloned());
        agreed.first()?;
        let flow = Flow::of(
            &self.catalog,
            &self.enclosures,
            &self.statics,
            &self.image,
            die,
            &agreed,
        )?;
        self.flows.insert(die, flow);
        Some(())
    }
    /// What the instruction at `address` accesses. Folded functions must agree on it.
    pub fn operand(&mut self, address: u64) -> Option<Operand> {
        for die in self.catalog.functions(address) {
            if !self.flow(die).operands.contains_key(&address) {
                self.ask_callers(die, MAX_CALL_DEPTH);
            }
        }
        let mut operands = self.flows(address).map(|flow| flow.operands.get(&address));
        let first = operands.next()??;
        let agrees = |other: &Operand| other.position.byte().is(first.position.byte());
        operands
            .all(|other| other.is_some_and(agrees))
            .then(|| first.clone())
    }

    /// What becomes of the result of the call that ends at `address`.
    pub fn result(&mut self, address: u64) -> Option<Uses> {
        let mut flows = self.flows(address.checked_sub(1)?);
        let mut uses = flows.next()?.results.get(&address)?.clone();
        for other in flows {
            let other = &other.results.get(&address)?.types;
            (uses.types).retain(|ty| other.iter().any(|other| other.identity == ty.identity));
        }
        Some(uses)
    }
}
