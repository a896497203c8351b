// SPDX-License-Identifier: MIT OR GPL-2.0

//! Accesses by address and time.

use crate::data::{AreaId, Data, Process};
use crate::mem_op::MemOp;
use ibs_symbols::{Address, AddressSpaces};
use serde::Serialize;
use std::ops::RangeInclusive;

/// How many mappings are shown by accesses, and how many more by load latency.
const BANDS: usize = 3;

/// A mapping is shown only if it has over 1/100 of the accesses or of the load latency.
const NEGLIGIBLE: u64 = 100;

const COLUMNS: usize = 64;
const MOST_ROWS: u64 = 64;
const LEAST_ROW_BYTES: u64 = 64;

/// Accesses to the busiest mappings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HeatMap {
    /// Equal slices of the time from the first sample to the last.
    pub columns: usize,
    /// One for each mapping.
    pub bands: Vec<Band>,
}

/// The sampled part of one mapping.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Band {
    /// As in [`crate::Area::name`].
    pub mapping: String,
    /// The process that has it.
    #[serde(flatten)]
    pub process: Process,
    /// The first address of the first row.
    pub start: Address,
    /// The bytes in each row.
    pub row_bytes: u64,
    /// Accesses by row, then by column.
    pub rows: Vec<Vec<u64>>,
}

#[derive(Clone)]
pub(crate) struct Heat {
    times: RangeInclusive<u64>,
    bands: Vec<(AreaId, Band)>,
}

impl Heat {
    pub fn new(data: &Data, times: RangeInclusive<u64>, spaces: &AddressSpaces) -> Self {
        let areas = data.top_areas(BANDS).filter(|(_, traffic, _)| {
            traffic.accesses > data.totals.accesses / NEGLIGIBLE
                || traffic.cycles > data.totals.cycles / NEGLIGIBLE
        });
        let bands = areas.map(|(id, _, sampled)| {
            let rows = |bytes| sampled.end() / bytes - sampled.start() / bytes + 1;
            let mut row_bytes = LEAST_ROW_BYTES;
            while rows(row_bytes) > MOST_ROWS {
                row_bytes *= 2;
            }
            let band = Band {
                mapping: id.name(spaces),
                process: id.process(spaces),
                start: Address(sampled.start() / row_bytes * row_bytes),
                row_bytes,
                rows: vec![vec![0; COLUMNS]; rows(row_bytes) as usize],
            };
            (id, band)
        });
        Self {
            times,
            bands: bands.collect(),
        }
    }

    pub fn add(&mut self, op: &MemOp) {
        if let Some(cell) = self.cell(op) {
            *cell += 1;
        }
    }

    fn cell(&mut self, op: &MemOp) -> Option<&mut u64> {
        let area = AreaId::of(&op.place);
        let (_, band) = self.bands.iter_mut().find(|(id, _)| *id == area)?;
        let elapsed = op.tsc()? - self.times.start();
        let span = u128::from(self.times.end() - self.times.start()) + 1;
        let column = u128::from(elapsed) * COLUMNS as u128 / span;
        let row = op.place.address.checked_sub(band.start.0)? >> band.row_bytes.trailing_zeros();
        band.rows.get_mut(row as usize)?.get_mut(column as usize)
    }

    /// `other` must be a clone of the same empty map.
    pub fn merge(&mut self, other: &Self) {
        for ((_, band), (_, more)) in self.bands.iter_mut().zip(&other.bands) {
            let cells = band.rows.iter_mut().flatten();
            (cells.zip(more.rows.iter().flatten())).for_each(|(cell, more)| *cell += more);
        }
    }

    pub fn finish(self) -> Option<HeatMap> {
        let bands: Vec<_> = self.bands.into_iter().map(|(_, band)| band).collect();
        (!bands.is_empty() && !self.times.is_empty()).then_some(HeatMap {
            columns: COLUMNS,
            bands,
        })
    }
}
