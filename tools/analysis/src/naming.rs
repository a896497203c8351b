// SPDX-License-Identifier: MIT OR GPL-2.0

//! The names of one sample's code and data, for exports.

mod texts;

use foldhash::HashMap;
use ibs_symbols::{AddressSpaces, CallStack, FieldId, FrameId, Location, Object, Site};
use ibs_symbols::{Symbolizer, Unwinder, VariableId, UNKNOWN};
use ibs_trace::{Engine, Error, Header, Item, Reader, Sample, Stack};

use crate::context::read_events;
use crate::data::AreaId;
use crate::heap::{AllocationSite, Heap, StackId};
use crate::mem_op::MemOp;
use crate::options::Options;
use crate::recording::RecordingBuilder;
use crate::selection::{Selected, Selector};
use crate::typing::Typing;
use texts::Texts;

pub use texts::TextId;

/// What a trace's events say about its processes.
pub struct TraceEvents {
    header: Header,
    spaces: AddressSpaces,
    heap: Heap,
}

impl TraceEvents {
    /// Reads all events, and leaves `reader` at its end.
    pub fn read(reader: &mut Reader) -> Result<Self, Error> {
        let header = reader.header().clone();
        let (spaces, heap) = read_events(reader, &mut RecordingBuilder::new(&header))?;
        Ok(Self {
            header,
            spaces,
            heap,
        })
    }
}

/// What a sample ran, and what it accessed. `None` is unknown. [`Namer::text`] gives each text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SampleNames {
    /// As [`Location::function`].
    pub function: Option<TextId>,
    /// The innermost function that was inlined into that.
    pub inlined: Option<TextId>,
    /// The source file, of `inlined` if there is one.
    pub file: Option<TextId>,
    /// The line in that file.
    pub line: Option<u32>,
    /// As [`Location::object`].
    pub object: Option<TextId>,
    /// The mapping of the data, as [`crate::Area::name`].
    pub mapping: Option<TextId>,
    /// The global or static variable.
    pub variable: Option<TextId>,
    /// Where the block was allocated, such as `list.c:12 in push`.
    pub allocation: Option<TextId>,
    /// As [`crate::FieldInfo::type_name`].
    pub type_name: Option<TextId>,
    /// As [`crate::FieldInfo::field`].
    pub field: Option<TextId>,
}

/// Selects and names samples one at a time, as a report does. Its memory grows with their distinct
/// instructions.
///
/// ```no_run
/// use ibs_analysis::{Namer, Options, TraceEvents};
/// use ibs_trace::{Item, Reader};
///
/// let open = || Reader::open("ibs.data", &Default::default());
/// let (events, options) = (TraceEvents::read(&mut open()?)?, Options::default());
/// let mut namer = Namer::new(&events, &options);
/// namer.learn_types(open()?)?;
/// let mut reader = open()?;
/// while let Some(item) = reader.next_item()? {
///     let Item::Batch(batch) = item else { continue };
///     for sample in batch.samples() {
///         let field = namer.names(&sample).field;
///         println!("{:?}", field.map(|id| namer.text(id)));
///     }
/// }
/// # Ok::<(), ibs_trace::Error>(())
/// ```
pub struct Namer<'a> {
    events: &'a TraceEvents,
    options: &'a Options,
    symbols: Symbolizer<'a>,
    selector: Selector,
    typing: Typing,
    unwinder: Unwinder,
    texts: Texts,
    /// Each with its number of samples.
    code: HashMap<Site, (SampleNames, u64)>,
    mappings: HashMap<AreaId, Option<TextId>>,
    variables: HashMap<VariableId, TextId>,
    allocations: HashMap<StackId, TextId>,
    fields: HashMap<FieldId, (TextId, Option<TextId>)>,
}

impl<'a> Namer<'a> {
    /// Of the `options`, it uses `search`, `selection` and `inline`.
    pub fn new(events: &'a TraceEvents, options: &'a Options) -> Self {
        Self {
            events,
            options,
            symbols: Symbolizer::new(&events.spaces, &options.search),
            selector: Selector::new(&options.selection, &events.header),
            typing: Typing::default(),
            unwinder: Unwinder::default(),
            texts: Texts::default(),
            code: HashMap::default(),
            mappings: HashMap::default(),
            variables: HashMap::default(),
            allocations: HashMap::default(),
            fields: HashMap::default(),
        }
    }

    /// The options that it was made with.
    pub fn options(&self) -> &'a Options {
        self.options
    }

    /// Reads the samples ahead, since the type of a heap block can follow from any access to it.
    /// Without this call, many fields are unknown.
    pub fn learn_types(&mut self, mut reader: Reader) -> Result<(), Error> {
        reader.want_only_data();
        for_each_sample(reader, |sample| {
            if let Some(op) = self.access(sample, self.symbols.site(sample)) {
                (self.typing).learn(&op, &self.events.heap, &mut self.symbols);
            }
        })
    }

    /// Reads the samples of `engine`, or all, and says what the selection keeps of them.
    pub fn survey(
        &mut self,
        reader: Reader,
        engine: Option<Engine>,
    ) -> Result<Option<Selected>, Error> {
        let mut selector = Selector::new(&self.options.selection, &self.events.header);
        for_each_sample(reader, |sample| {
            if engine.is_none_or(|engine| engine == sample.engine) {
                selector.keeps(sample, &mut self.symbols);
            }
        })?;
        Ok(selector.finish(&mut self.symbols))
    }

    /// Whether the selection keeps `sample`.
    pub fn keeps(&mut self, sample: &Sample) -> bool {
        self.selector.keeps(sample, &mut self.symbols)
    }

    /// The names of the code at `sample.ip`, and of the data that it accessed.
    pub fn names(&mut self, sample: &Sample) -> SampleNames {
        let site = self.symbols.site(sample);
        let name = || (name_code(self.symbols.locate(site), &mut self.texts), 0);
        let (names, samples) = self.code.entry(site).or_insert_with(name);
        *samples += 1;
        let mut names = *names;
        if let Some(op) = self.access(sample, site) {
            self.name_data(&op, &mut names);
        }
        names
    }

    fn access(&self, sample: &Sample, site: Site) -> Option<MemOp> {
        MemOp::new(sample, site, &self.events.spaces, &self.events.heap)
    }

    fn name_data(&mut self, op: &MemOp, names: &mut SampleNames) {
        let (symbols, texts, events) = (&mut self.symbols, &mut self.texts, self.events);
        let area = AreaId::of(&op.place);
        names.mapping = *self.mappings.entry(area).or_insert_with(|| {
            let name = area.name(&events.spaces);
            (name != UNKNOWN).then(|| texts.id(&name))
        });
        names.variable = symbols.variable(&op.place).map(|(id, _)| {
            *(self.variables.entry(id)).or_insert_with(|| texts.id(&symbols.describe(id).name))
        });
        names.allocation = op.block.map(|block| {
            let name = || texts.id(&site_label(&events.heap.site(block.stack, symbols)));
            *self.allocations.entry(block.stack).or_insert_with(name)
        });
        if let Some(id) = self.typing.field(op, symbols) {
            let &mut (type_name, field) = self.fields.entry(id).or_insert_with(|| {
                let info = self.typing.types.describe(id);
                let field = info.field.map(|field| texts.id(&field));
                (texts.id(&info.type_name), field)
            });
            (names.type_name, names.field) = (Some(type_name), field);
        }
    }

    /// A text of [`Self::names`]. The traced program chose it, so it can hold any character.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another namer.
    pub fn text(&self, id: TextId) -> &str {
        self.texts.get(id)
    }

    /// The frames of `sample`, for which the trace has `stored`. In a trace without stacks, that
    /// is the sampled instruction alone.
    pub fn stack(&mut self, sample: &Sample, stored: Option<Stack>) -> CallStack {
        let mut stack = self.unwinder.unwind(&mut self.symbols, sample, stored);
        let has_stacks = self.events.header.call_graph.is_some();
        stack.truncated = stack.truncated.filter(|_| has_stacks);
        stack
    }

    /// As [`Unwinder::location`], for a frame of [`Self::stack`].
    pub fn location(&self, frame: FrameId) -> &Location {
        self.unwinder.location(frame)
    }

    /// The binaries that have been needed, with the samples that [`Self::names`] has found in each.
    pub fn objects(&self) -> Vec<Object> {
        let sites = self
            .code
            .iter()
            .map(|(&site, &(_, samples))| (site, samples));
        self.symbols.objects(sites)
    }
}

fn name_code(location: Location, texts: &mut Texts) -> SampleNames {
    let mut id = |text: Option<&str>| text.map(|text| texts.id(text));
    let innermost = location.frames.first();
    let inlined = innermost.filter(|_| location.frames.len() > 1);
    SampleNames {
        function: id(location.function()),
        inlined: id(inlined.and_then(|frame| frame.function.as_deref())),
        file: id(innermost.and_then(|frame| frame.file.as_deref())),
        line: innermost.and_then(|frame| frame.line),
        object: id(Some(&*location.object).filter(|&object| object != UNKNOWN)),
        ..SampleNames::default()
    }
}

fn for_each_sample(mut reader: Reader, mut visit: impl FnMut(&Sample)) -> Result<(), Error> {
    while let Some(item) = reader.next_item()? {
        if let Item::Batch(batch) = item {
            batch.for_each_sample(&mut visit);
        }
    }
    Ok(())
}

/// `list.c:12 in push`, after the name that a pool gave its blocks.
fn site_label(AllocationSite { location, name }: &AllocationSite) -> String {
    let frame = location.frames.first().cloned().unwrap_or_default();
    let function = frame.function.unwrap_or_else(|| location.label());
    let place = match (frame.file.zip(frame.line), location.address) {
        (Some((path, line)), _) => {
            let file = path.rsplit('/').next().unwrap_or_default();
            format!("{file}:{line} in {function}")
        }
        (None, Some(address)) => format!("{address} in {function}"),
        (None, None) => function,
    };
    match name {
        Some(name) => format!("{name}, at {place}"),
        None => place,
    }
}
