// SPDX-License-Identifier: MIT OR GPL-2.0

//! The instructions of a function, without the operands that change from build to build.

use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use crate::location::Location;
use crate::symbolizer::{Site, Symbolizer};

/// The rest of a longer function is left out.
const MAX_CODE_BYTES: u64 = 256 << 10;

impl Symbolizer<'_> {
    /// The line of each instruction in the function that has `site`, and a number that stands for
    /// its mnemonic. Padding is left out. The locations have no object.
    pub fn mnemonics(&mut self, site: Site) -> Option<Vec<(Location, u32)>> {
        let (file, address) = self.code_address(site)?;
        let binary = self.binary(file)?;
        let symbol = binary.symbols.find(address)?;
        let code = binary.image.code(symbol.start)?;
        let size = (symbol.end - symbol.start).min(MAX_CODE_BYTES) as usize;
        let code = &code[..size.min(code.len())];
        let bitness = binary.image.bitness();
        let instructions = Decoder::with_ip(bitness, code, symbol.start, DecoderOptions::AMD);
        let located = (instructions.into_iter())
            .filter(|at| at.mnemonic() != Mnemonic::Nop)
            .map(|at| {
                let location = Location::bare("", at.ip());
                let location = location.named(Some(symbol), binary.frames(at.ip()));
                (location, at.mnemonic() as u32)
            });
        Some(located.collect())
    }
}
