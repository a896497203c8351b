// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tries every device once.

use std::collections::BTreeMap;

use ibs_client::{Device, Engine, Error, Info};
use ibs_record::{CpuList, Machine};

/// The outcome of opening, enabling and disabling every device.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// What the first device that could be opened says of itself.
    pub info: Option<Info>,
    /// The CPUs on which each engine works.
    pub working: BTreeMap<Engine, CpuList>,
    /// The first error of each kind, and how many devices gave it.
    pub failures: Vec<(Error, usize)>,
}

impl Survey {
    /// Tries the engines of `machine` on each of `cpus`.
    pub fn take(machine: &Machine, cpus: &CpuList) -> Self {
        let (mut survey, mut failures) = (Self::default(), BTreeMap::new());
        for cpu in cpus.iter() {
            for engine in machine.engines_to_try(cpu) {
                match survey.try_device(engine, cpu) {
                    Ok(()) => drop(survey.working.entry(engine).or_default().0.insert(cpu)),
                    Err(error) => {
                        let step = match error {
                            Error::System { action, .. } => action,
                            _ => "",
                        };
                        let kind = (step, error.raw_os_error());
                        failures.entry(kind).or_insert((error, 0)).1 += 1;
                    }
                }
            }
        }
        survey.failures = failures.into_values().collect();
        survey
    }

    fn try_device(&mut self, engine: Engine, cpu: u32) -> Result<(), Error> {
        let device = Device::open(engine, cpu)?;
        self.info.get_or_insert(device.info()?);
        device.enable()?;
        device.disable()
    }
}
