// SPDX-License-Identifier: MIT OR GPL-2.0

//! The call stacks of samples. Each is stored as the driver wrote it, a `struct ibs_stack`.

mod call_graph;
mod parts;
mod perf;
mod repeats;
mod view;

pub use call_graph::CallGraph;
pub use parts::StackParts;
pub use perf::PerfStack;
pub use view::{Stack, StackEnd};

pub(crate) use repeats::{expand, Repeats};
pub(crate) use view::{push_none, split};
