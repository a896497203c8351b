// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reports of synthetic traces, whose right answers are known.

mod advice;
mod diff;
mod diff_builds;
mod fields;
mod grouping;
mod heap;
mod live;
mod recordings;
mod sharing;
mod symbols;
mod threads;
mod totals;
mod trace;
