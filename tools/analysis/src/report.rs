// SPDX-License-Identifier: MIT OR GPL-2.0

//! The result of an analysis.

use ibs_symbols::{Object, Unnamed};
use ibs_trace::HeapStats;
use serde::Serialize;

use crate::advice::Advice;
use crate::allocations::Allocation;
use crate::annotate::{Annotations, FunctionKey};
use crate::code::{Function, Line};
use crate::counts::{Counts, Traffic};
use crate::data::{Area, Page};
use crate::fields::{Field, Layout};
use crate::heat::HeatMap;
use crate::latency::Latency;
use crate::levels::Level;
use crate::recording::Recording;
use crate::selection::Selected;
use crate::sharing::ContendedLine;
use crate::stacks::CallGraph;
use crate::threads::{Cpu, Node, Thread};
use crate::timeline::Timeline;
use crate::variables::Variable;

/// What a trace shows. Its serialised form is the output of `ibs report --json`.
///
/// A list with two rankings holds the top rows by the first, followed by the top rows by the
/// second that are not among them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the JSON format: 1. New members do not change it.
    pub version: u32,
    /// What was sampled, and how.
    pub recording: Recording,
    /// What the filters kept, if there are any. `recording` describes the whole file all the same,
    /// and every other member only the samples that were kept.
    pub selection: Option<Selected>,
    /// How many ops or events one of the samples in `totals` stands for. A count or a sum of cycles
    /// times this estimates the program's total. There is none if the period is one of time, or if
    /// [`Sampler::estimated_total`](crate::Sampler::estimated_total) is unknown.
    pub sample_weight: Option<f64>,
    /// The same for the samples in `fetch_totals`.
    pub fetch_sample_weight: Option<f64>,
    /// The problems found in the file, in words.
    pub warnings: Vec<String>,
    /// The changes that the samples call for, the one with the most samples first.
    pub advice: Vec<Advice>,
    /// The binaries that samples fell in, the busiest first.
    pub objects: Vec<Object>,
    /// The samples that have no symbol.
    pub unnamed: Unnamed,
    /// The sum of all op or PEBS samples.
    pub totals: Counts,
    /// Functions by samples, and then by load latency.
    pub functions: Vec<Function>,
    /// Source lines by the cycles of their loads, and then by samples.
    pub lines: Vec<Line>,
    /// Source lines by the page walks and refill cycles of their data.
    pub tlb_lines: Vec<Line>,
    /// Source lines by mispredicted branches.
    pub branches: Vec<Line>,
    /// Loads by where they found their data, the nearest first.
    pub levels: Vec<Level>,
    /// The sum of all accesses that have a data address.
    pub traffic: Traffic,
    /// Variables by accesses, and then by load latency.
    pub variables: Vec<Variable>,
    /// What `ibs record --heap` tracked, if it was used.
    pub heap: Option<HeapStats>,
    /// Allocation sites by load latency, and then by accesses.
    pub allocations: Vec<Allocation>,
    /// Fields by load latency, and then by accesses.
    pub fields: Vec<Field>,
    /// The sum of the accesses whose type is known.
    pub typed_traffic: Traffic,
    /// The structs that were asked for, or else the top ones, ranked as fields are.
    pub types: Vec<Layout>,
    /// The names that were asked for, but that no struct has.
    #[serde(skip)]
    pub unknown_types: Vec<String>,
    /// Mappings, ranked as variables are.
    pub mappings: Vec<Area>,
    /// Pages, ranked as variables are.
    pub pages: Vec<Page>,
    /// Cache lines by how often they moved between threads.
    pub contended_lines: Vec<ContendedLine>,
    /// Accesses to the busiest mappings, by address and time.
    pub heat_map: Option<HeatMap>,
    /// The sum of all fetch samples.
    pub fetch_totals: Counts,
    /// The latencies of all fetch samples.
    pub fetch_latency: Option<Latency>,
    /// Functions by the cycles of their fetches, and then by their iTLB refill cycles.
    pub fetch_functions: Vec<Function>,
    /// Threads by samples, and then by latency.
    pub threads: Vec<Thread>,
    /// CPUs, ranked as threads are.
    pub cpus: Vec<Cpu>,
    /// NUMA nodes, if the trace knows their CPUs.
    pub nodes: Vec<Node>,
    /// The samples over time, if they have times.
    pub timeline: Option<Timeline>,
    /// The stacks of the op or PEBS samples, if the trace has stacks.
    pub call_graph: Option<CallGraph>,
    /// Those of the fetch samples.
    pub fetch_call_graph: Option<CallGraph>,
    /// What [`crate::Options::annotate`] asked for.
    #[serde(skip)]
    pub annotations: Annotations,
}

impl Report {
    /// The functions that its tables of functions and of lines name.
    pub(crate) fn named_functions(&self) -> Vec<FunctionKey<'_>> {
        let functions = self.functions.iter().chain(&self.fetch_functions);
        let callers = self.call_graph.iter().flat_map(|graph| &graph.functions);
        let functions = (functions.map(|row| (&row.object, row.address)))
            .chain(callers.map(|row| (&row.function.object, row.function.address)))
            .map(|(object, address)| (&**object, address.map_or(0, |at| at.0)));
        let lines = self
            .lines
            .iter()
            .chain(&self.tlb_lines)
            .chain(&self.branches);
        let accesses = self.contended_lines.iter().flat_map(|line| &line.accesses);
        let locations = (lines.map(|line| &line.location)).chain(accesses.map(|a| &a.location));
        Vec::from_iter(functions.chain(locations.map(|at| (&*at.object, at.entry))))
    }
}
