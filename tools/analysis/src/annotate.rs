// SPDX-License-Identifier: MIT OR GPL-2.0

//! The samples of each instruction of a function, with its code and source. `docs/annotate.md`
//! says what is shown.

mod accesses;
mod choice;
mod listing;
mod source;

use std::collections::BTreeMap;
use std::path::Path;

use ibs_symbols::{Disassembler, Symbolizer, Syntax};
use serde::Serialize;

use self::listing::Lister;
use self::source::{Candidates, Wanted, MAX_TOTAL_BYTES};
use crate::code::{Function, Sites};

pub(crate) use self::accesses::{Accesses, SiteData, SiteLevels};
pub use self::accesses::{FieldAccesses, LevelLoads, VariableAccesses};
pub use self::choice::Annotate;
pub(crate) use self::choice::FunctionKey;
pub use self::listing::Instruction;
pub use self::source::{Source, SourceSearch, SourceStatus};

/// Once so many instructions are listed, further functions list only those that were sampled.
const INSTRUCTIONS_WITH_CONTEXT: usize = 30_000;

/// Once so many are listed, no further function is.
const MAX_INSTRUCTIONS: usize = 100_000;

/// Which functions to annotate, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AnnotateOptions {
    /// Which.
    pub functions: Annotate,
    /// That of the disassembly.
    pub syntax: Syntax,
    /// Whether a long function lists the instructions that are far from any sample too.
    pub full: bool,
    /// Where the source files are. Without this, none is read.
    pub source: Option<SourceSearch>,
}

/// The result of [`AnnotateOptions`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Annotations {
    /// The functions, the one with the most samples first.
    pub functions: Vec<Annotation>,
    /// The functions that a name may mean, if there are several. None is annotated then.
    pub ambiguous: Vec<Function>,
    /// All sampled functions, if the name means none of them.
    pub others: Vec<Function>,
    /// The name is that of a function that was inlined into those given here.
    pub inlined: bool,
    /// They show fetch samples, since the trace has no others.
    pub fetches: bool,
}

/// A function, instruction by instruction.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Annotation {
    /// Which it is, and the sum of its samples.
    #[serde(flatten)]
    pub function: Function,
    /// Why its code cannot be shown, if it cannot. Only the sampled addresses are listed then.
    pub problem: Option<String>,
    /// In order of address.
    pub instructions: Vec<Instruction>,
    /// The files that their frames name, in order of path.
    pub sources: Vec<Source>,
}

/// What the passes have summed for each instruction.
pub(crate) struct Sampled<'a> {
    pub ops: &'a Sites,
    pub fetches: &'a Sites,
    pub accesses: Accesses<'a>,
}

/// What is known beside the samples.
pub(crate) struct Context<'a> {
    pub options: &'a AnnotateOptions,
    pub symfs: Option<&'a Path>,
    /// When the recording began, in nanoseconds since 1970 UTC, or 0.
    pub recorded_ns: i64,
    /// The functions that the report's tables name.
    pub in_tables: Vec<FunctionKey<'a>>,
}

impl Annotations {
    pub(crate) fn new(sampled: &Sampled, context: &Context, symbols: &mut Symbolizer) -> Self {
        let fetches = sampled.ops.iter().next().is_none();
        let sites = if fetches {
            sampled.fetches
        } else {
            sampled.ops
        };
        let options = context.options;
        let chosen = choice::choose(sites, &options.functions, &context.in_tables, symbols);

        let mut lister = Lister {
            disassembler: Disassembler::new(options.syntax),
            accesses: &sampled.accesses,
            fetches,
            full: options.full,
            context: true,
        };
        let (mut functions, mut listed) = (Vec::new(), 0);
        let mut wanted = BTreeMap::<String, Vec<(usize, Wanted)>>::new();
        for group in chosen.groups {
            if listed >= MAX_INSTRUCTIONS {
                break;
            }
            lister.context = listed < INSTRUCTIONS_WITH_CONTEXT;
            let (instructions, problem) = lister.list(&group.sites, symbols);
            listed += instructions.len();
            if options.source.is_some() {
                let recorded_ns = Some(context.recorded_ns).filter(|&time| time != 0);
                let built_ns = [symbols.built_before_ns(group.sites[0].1), recorded_ns]
                    .into_iter()
                    .flatten()
                    .min();
                for (path, lines) in wanted_lines(&instructions, built_ns, symbols) {
                    let wanted = wanted.entry(path.into()).or_default();
                    wanted.push((functions.len(), lines));
                }
            }
            functions.push(Annotation {
                function: group.function,
                problem,
                instructions,
                sources: Vec::new(),
            });
        }
        // Each file is read once, and only one is in memory at a time.
        let mut allowance = MAX_TOTAL_BYTES;
        for ((path, wanted), search) in wanted.iter().zip(options.source.iter().cycle()) {
            let candidates = Candidates::read(path, search, context.symfs, &mut allowance);
            for (index, lines) in wanted {
                functions[*index].sources.push(candidates.source(lines));
            }
        }
        Self {
            functions,
            ambiguous: chosen.ambiguous,
            others: chosen.others,
            inlined: chosen.inlined,
            fetches,
        }
    }
}

fn wanted_lines<'a>(
    instructions: &'a [Instruction],
    built_ns: Option<i64>,
    symbols: &mut Symbolizer,
) -> BTreeMap<&'a str, Wanted> {
    let mut files = BTreeMap::new();
    for instruction in instructions {
        let frames = instruction.frames.iter();
        for (path, line) in frames.filter_map(|frame| frame.file.as_deref().zip(frame.line)) {
            let wanted = files.entry(path).or_insert_with(|| Wanted {
                lines: Default::default(),
                md5: symbols.source_md5(instruction.site, path),
                built_ns,
            });
            wanted.lines.insert(line);
        }
    }
    files
}
