// SPDX-License-Identifier: MIT OR GPL-2.0

//! The functions of libstdc++ that step through and rebalance `std::map`, `std::set` and `std::list`.
//!
//! They are compiled into the library, which seldom has its DWARF installed. But they touch nothing
//! except the links of nodes, and any program that uses them describes those.

use super::catalog::Catalog;
use super::code::{Code, RSP};
use super::flow::Operand;
use super::number::Number;
use super::shape::Position;
use crate::binary::Binary;
use iced_x86::Register;

/// An access to the links of a node.
pub(super) struct LinkAccess {
    names: &'static [&'static str],
    offset: i64,
    width: u64,
    is_written: bool,
}

/// The qualified name of the links that the function with this symbol works on.
fn links_of(symbol: &str) -> Option<&'static [&'static str]> {
    let function = symbol.strip_prefix("_ZSt").unwrap_or_default();
    if symbol.starts_with("_ZNSt8__detail15_List_node_base") {
        return Some(&["std", "__detail", "_List_node_base"]);
    }
    let name = function.trim_start_matches(|c: char| c.is_ascii_digit());
    (name.starts_with("_Rb_tree_")).then_some(&["std", "_Rb_tree_node_base"])
}

impl LinkAccess {
    pub fn can_be_in(binary: &Binary) -> bool {
        binary.symbols.names().any(|name| links_of(name).is_some())
    }

    pub fn at(binary: &Binary, address: u64) -> Option<Self> {
        let symbol = binary.symbols.find(address)?;
        let names = links_of(&symbol.name).filter(|_| binary.image.bitness() == 64)?;
        let whole = symbol.start..symbol.end;
        let code = Code::decode(&binary.image, &[whole])?;
        let op = &code.ops[code.op_at(address)?];
        let (base, offset) = op.base_and_displacement()?;
        (base != RSP && op.instruction.segment_prefix() == Register::None).then_some(Self {
            names,
            offset,
            width: op.width(),
            is_written: op.is_written(),
        })
    }

    /// Its field, if `catalog` has the type.
    pub fn operand(&self, catalog: &Catalog) -> Option<Operand> {
        let names = Vec::from_iter(self.names.iter().map(|&name| name.to_owned()));
        let ty = catalog.get(catalog.index.definition(&names)?)?;
        let position = Position::of(&ty, false, Number::constant(self.offset), self.width)?;
        // A reference to the root looks like a pointer to a node, whose colour is narrower.
        (self.width != 8 || position.byte().leaf().ty.size == 8).then_some(Operand {
            position,
            is_written: self.is_written,
        })
    }
}
