// SPDX-License-Identifier: MIT OR GPL-2.0

//! Numbers the functions in stacks.

use foldhash::HashMap;
use ibs_symbols::{Address, FrameId, Location, Unwinder};
use serde::Serialize;

/// The outermost frame of a stack whose real ones are missing.
pub const TRUNCATED: &str = "[truncated]";

/// A function in a stack. The inlined copies of a function count as another function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct FunctionName {
    /// As [`Location::label`].
    #[serde(skip)]
    pub label: String,
    /// Its demangled name.
    pub name: Option<String>,
    /// As in [`Location::object`]. It is `[unknown]` for frames that are missing within a stack,
    /// and [`TRUNCATED`] for those that are missing from its outer end.
    pub object: String,
    /// As [`Location::entry`], if that is known.
    pub address: Option<Address>,
    /// It was inlined into its caller.
    pub inlined: bool,
}

impl FunctionName {
    fn of(location: &Location) -> Self {
        Self {
            label: location.label(),
            name: location.function().map(String::from),
            object: location.object.clone(),
            address: (location.entry != 0).then_some(Address(location.entry)),
            inlined: false,
        }
    }

    /// One that is known by nothing but `label`.
    fn labelled(label: &str, object: &str) -> Self {
        Self {
            label: label.into(),
            name: None,
            object: object.into(),
            address: None,
            inlined: false,
        }
    }

    /// Whether `name` names it, as for [`crate::is_called`].
    pub fn is_called(&self, name: &str) -> bool {
        crate::short_names::is_called(&self.label, name)
    }
}

/// Which frames are told apart.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    /// An inlined function has a frame of its own.
    pub inline: bool,
    /// Two functions of one name are two functions.
    pub namesakes: bool,
}

pub(crate) struct Names {
    detail: Detail,
    functions: Vec<FunctionName>,
    numbers: HashMap<FunctionName, u32>,
    /// The functions of each frame, the outermost first.
    frames: HashMap<FrameId, Box<[u32]>>,
}

impl Names {
    /// The number of [`TRUNCATED`].
    pub const TRUNCATED: u32 = 0;

    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            functions: vec![FunctionName::labelled(TRUNCATED, TRUNCATED)],
            numbers: HashMap::default(),
            frames: HashMap::default(),
        }
    }

    /// Appends the function of `frame` to `path`, and then those that were inlined there.
    pub fn append(&mut self, frame: FrameId, unwinder: &Unwinder, path: &mut Vec<u32>) {
        if let Some(numbers) = self.frames.get(&frame) {
            return path.extend_from_slice(numbers);
        }
        let location = unwinder.location(frame);
        let start = path.len();
        path.push(self.number(FunctionName::of(location)));
        if self.detail.inline {
            let inlined = location.frames.iter().rev().skip(1);
            for name in inlined.filter_map(|frame| frame.function.as_ref()) {
                path.push(self.number(FunctionName {
                    name: Some(name.clone()),
                    inlined: true,
                    ..FunctionName::labelled(name, &location.object)
                }));
            }
        }
        self.frames.insert(frame, path[start..].into());
    }

    fn number(&mut self, function: FunctionName) -> u32 {
        let function = match self.detail.namesakes {
            true => function,
            false => FunctionName::labelled(&function.label, ""),
        };
        *self.numbers.entry(function).or_insert_with_key(|function| {
            self.functions.push(function.clone());
            self.functions.len() as u32 - 1
        })
    }

    pub fn finish(self) -> Vec<FunctionName> {
        self.functions
    }
}
