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
            most_precise(|precision| create(&request, precision)).map_err(unsupported)?
        }
    };
    Ok(Some(Arc::new(event, GFP_KERNEL_ACCOUNT)?))
}

fn most_precise<T>(create: impl Fn(Precision) -> Result<T>) -> Result<T> {
    let mut precision = Precision {
        level: 2,
        data_source: true,
    };
    loop {
        match create(precision) {
            // Old formats do not have the address of the instruction itself.
            Err(error) if error == EOPNOTSUPP && precision.level == 2 => precision.level = 1,
            // Some models give the source only in a group, which a kernel event cannot be in.
            Err(error) if error == ENODATA && precision.data_source => {
                precision.data_source = false
            }
            result => return result,
        }
    }
}

/// Makes `EINVAL` of perf's several ways to say that it does not know an event.
pub(crate) fn unsupported(error: Error) -> Error {
    match [ENOENT, ENXIO, ENODEV, EOPNOTSUPP].contains(&error) {
        true => EINVAL,
        false => error,
    }
}
