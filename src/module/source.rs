// SPDX-License-Identifier: GPL-2.0

//! The perf event behind a device: the claim on an IBS engine, or the PEBS event itself.
//!
//! Linux has no call to reserve IBS, but allows one event on an engine. Holding that keeps perf's
//! users out, and keeps perf's handler from warning about an engine that runs without an event.

use crate::channel::Channel;
use crate::os::perf::{Pmu, Precision, Sampling};
use ibs_core::device::Device;
use ibs_core::events::{pebs_request, Request};
use ibs_core::sampler::counting_mode;
use ibs_core::settings::Settings;
use kernel::{prelude::*, sync::Arc};

pub(crate) type Source = Arc<Sampling<Channel>>;

/// perf restarts the counter before it unmasks the interrupt, with what the interrupt's own events
/// have left of the period. An overflow in between would be the last, and one just after would
/// sample only the interrupt.
pub(crate) const EVENTS_TO_LEAVE_NMI: u32 = 256;

/// The PMU of the device of `channel`. IBS has none if Linux did not find it at boot.
pub(crate) fn pmu(channel: &Channel) -> Option<Pmu> {
    let platform = &channel.driver.platform;
    let mut pmus = platform.devices.into_iter().zip(platform.pmus);
    pmus.find(|(device, _)| *device == Some(channel.device))?.1
}

/// Creates the event, disabled. Gives `EINVAL` for one that this CPU cannot sample.
pub(crate) fn create(channel: &Arc<Channel>, settings: &Settings) -> Result<Option<Source>> {
    let Some(pmu) = pmu(channel) else {
        return Ok(None);
    };
    let create = |request: &Request, precision| {
        Sampling::new((pmu, channel.cpu), request, precision, channel.clone())
    };
    let event = match channel.device {
        // perf writes this to the engine whenever it reschedules, so it must be close to ours.
        Device::Ibs(unit) => {
            let request = Request {
                config: counting_mode(unit, settings),
                period: settings.period().into(),
                ..Default::default()
            };
            create(&request, Precision::default())?
        }
        Device::Pebs => {
            let request = pebs_request(settings).map_err(|_| EINVAL)?;
            // For older formats perf would get the exact address from branch records, and take
            // the hotplug lock under ours to set those up.
            let level = 1 + u32::from(channel.driver.platform.has_exact_pebs);
            let pebs = |data_source| create(&request, Precision { level, data_source });
            match pebs(true) {
                // Some models give the source only in a group, which a kernel event cannot be in.
                Err(error) if error == ENODATA => pebs(false),
                result => result,
            }
            .map_err(unsupported)?
        }
    };
    Ok(Some(Arc::new(event, GFP_KERNEL_ACCOUNT)?))
}

/// Makes `EINVAL` of perf's several ways to say that it does not know an event.
pub(crate) fn unsupported(error: Error) -> Error {
    match [ENOENT, ENXIO, ENODEV, EOPNOTSUPP].contains(&error) {
        true => EINVAL,
        false => error,
    }
}
