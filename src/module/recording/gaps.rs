// SPDX-License-Identifier: GPL-2.0

//! Tells the reader which threads lack samples. The statistics have only the totals.

use super::session::{Origin, Thread};
use crate::os::perf::Reading;
use crate::platform::SLOTS;
use ibs_core::abi::{IBS_GAP_LATE, IBS_GAP_SHARED, IBS_GAP_UNFOLLOWED, IBS_RECORD_GAP};
use ibs_core::device::Device;
use ibs_core::recording::records::GapRecord;

/// A thread that has lacked its engine for no longer than this gets no record.
const MIN_SHARED_NS: u64 = 5_000_000;

impl Thread {
    /// Says that it is not sampled from now on.
    pub(super) fn report_unfollowed(&self, ids: u64) {
        // These recordings search again and again, and each search would report the same threads.
        if self.session.plan.follow.searches() && matches!(self.origin, Origin::Found { .. }) {
            return;
        }
        self.report_gap(GapRecord {
            ids,
            cause: IBS_GAP_UNFOLLOWED,
            ..Default::default()
        });
    }

    /// Says that it was not sampled until `tsc`. No total counts this, so it needs the ring as much as a name.
    pub(super) fn report_late(&self, ids: u64, tsc: u64) {
        let gap = GapRecord {
            tsc,
            ids,
            cause: IBS_GAP_LATE,
            ..Default::default()
        };
        self.write((IBS_RECORD_GAP, 0), gap.words().into_iter());
    }

    /// Says which engines it has had for only a part of its time, given its events' last `readings`.
    pub(super) fn report_sharing(&self, readings: [Reading; SLOTS]) {
        let missing_ns = |reading: &Reading| reading.enabled_ns.saturating_sub(reading.running_ns);
        let Some(ids) = (*self.told.lock()).as_ref().map(|told| told.record.ids) else {
            return;
        };
        for device in [Device::OP, Device::FETCH, Device::Pebs] {
            // Of PEBS's loads and stores, the statistics also give the one that ran for less time.
            let slots = self.session.template.setup.engines_of(device);
            let worst = slots.map(|(slot, _)| readings[slot]).max_by_key(missing_ns);
            if let Some(reading) = worst.filter(|worst| missing_ns(worst) > MIN_SHARED_NS) {
                self.report_gap(GapRecord {
                    ids,
                    cause: IBS_GAP_SHARED,
                    device: device.number(),
                    enabled_ns: reading.enabled_ns,
                    running_ns: reading.running_ns,
                    ..Default::default()
                });
            }
        }
    }

    /// Names and mappings need the ring more, since no total can stand in for them.
    fn report_gap(&self, gap: GapRecord) {
        let (output, tsc) = (&self.session.output, self.session.clock.now());
        if output.has_task_room() {
            let words = GapRecord { tsc, ..gap }.words();
            output.push((IBS_RECORD_GAP, 0), words.into_iter(), false);
        }
    }
}
