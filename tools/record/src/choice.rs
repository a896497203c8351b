// SPDX-License-Identifier: MIT OR GPL-2.0

//! Chooses between the driver and perf.

use ibs_client::Engine;

use crate::backend::Backend;
use crate::cpus::Cpus;
use crate::driver::Driver;
use crate::error::{Conflict, Error};
use crate::machine::Machine;
use crate::options::{BackendChoice, Options};
use crate::perf::Perf;
use crate::perf_error::PerfError;
use crate::warning::Warning;

/// Opens the back end that `options` name, or else the best that works. If that is perf for want of
/// the driver, the warning says so.
pub fn open(
    options: &Options,
    machine: &Machine,
    engines: &[Engine],
    cpus: &Cpus,
) -> Result<(Box<dyn Backend>, Option<Warning>), Error> {
    let perf = || Perf::open(options, machine, engines, cpus);
    let driver = || match machine.has_driver() {
        true => Driver::open(options, engines, cpus),
        false => Err(Error::NoDriver),
    };
    let is_perfs_event = engines == [Engine::Perf];
    match options.backend {
        BackendChoice::Driver if is_perfs_event => return Err(Conflict::CpuClockWithDriver.into()),
        BackendChoice::Driver => return Ok((Box::new(driver()?), None)),
        BackendChoice::Auto if !is_perfs_event => {}
        _ => return Ok((Box::new(perf()?), None)),
    }

    let unusable = match driver() {
        // On Intel too: perf's batches save interrupts, but take more instructions and miss unmappings.
        Ok(driver) => return Ok((Box::new(driver), None)),
        Err(error @ (Error::NoDriver | Error::Device(_))) => error,
        Err(refusal) => return Err(refusal),
    };
    let is_loaded = !matches!(unusable, Error::NoDriver);
    match perf() {
        Ok(perf) => {
            let warning = Warning::WithoutDriver {
                is_loaded,
                engine: engines[0],
                samples_other_tasks: perf.samples_other_tasks(),
            };
            Ok((Box::new(perf), Some(warning)))
        }
        // Where the administrator has loaded the module, access to that is the thing to ask for.
        Err(Error::Perf(_) | Error::Conflict(_)) if is_loaded => Err(unusable),
        Err(Error::Perf(PerfError::NoPmu(_))) => Err(Error::NoDriver),
        Err(error) => Err(error),
    }
}
