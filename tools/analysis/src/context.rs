// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the events of a trace say, which explains its samples.

use ibs_symbols::AddressSpaces;
use ibs_trace::{Error, Reader};

use crate::heap::{Heap, HeapBuilder};
use crate::recording::RecordingBuilder;

/// Gives the driver's totals to `recording`, and replays the other events. An event can follow the
/// samples that it explains, so this comes first. It seeks past the samples.
pub(crate) fn read_events(
    reader: &mut Reader,
    recording: &mut RecordingBuilder,
) -> Result<(AddressSpaces, Heap), Error> {
    let (mut events, mut heap) = (Vec::new(), HeapBuilder::default());
    while let Some(event) = reader.next_event()? {
        events.extend(recording.add_event(event).and_then(|other| heap.add(other)));
    }
    Ok((AddressSpaces::new(events), heap.finish()))
}
