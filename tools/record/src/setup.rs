// SPDX-License-Identifier: MIT OR GPL-2.0

//! The settings of one engine, which are the same for every back end.

use ibs_client::{Config, Engine, Info};
use ibs_trace::{Processor, Stream};

use crate::cpus::Cpus;
use crate::error::Error;
use crate::options::Options;
use crate::{defaults, plan, stack_sizes};

/// One engine of a recording.
pub struct Setup {
    pub engine: Engine,
    pub config: Config,
    pub info: Info,
    /// The hardware drops samples without counting them.
    pub hardware_filters: bool,
}

impl Setup {
    /// What `options` ask of `engine`, with a period that suits `cpus` if they name none.
    pub fn new(options: &Options, engine: Engine, info: Info, cpus: &Cpus) -> Self {
        let mut config = info.default_config();
        let weight = stack_sizes::weight(options.call_graph, engine);
        let mut period = defaults::period(engine, cpus.usable * weight, config.period);
        if engine == Engine::Pebs {
            config.event = options.pebs_event(defaults::pebs_event(&info));
            period = period.max(defaults::unthrottled_pebs_period(config.event, &info));
        } else {
            period = period.max(defaults::unthrottled_ibs_period(engine, &info));
        }
        if let Some(hertz) = options.frequency {
            period = defaults::period_for_frequency(engine, hertz, &info);
        }
        let limits = defaults::period_limits(engine, &info, options.random_mask.unwrap_or(0));
        config.period = defaults::valid_period(engine, period, &limits);
        let mut config = options.config(engine, config);
        config.period = defaults::nearest_period(engine, config.period, &info.periods());
        Self {
            engine,
            hardware_filters: plan::uses_hardware_filters(engine, &config, &info),
            config,
            info,
        }
    }

    pub fn stream(&self) -> Stream {
        let mut stream = Stream::new(self.engine, &self.config.to_abi(), self.hardware_filters);
        if self.engine == Engine::Perf {
            stream.name = "cpu-clock".into();
        }
        stream
    }

    /// Fills in what a reader needs to decode the records.
    pub fn describe(&self, processor: &mut Processor) {
        processor.family = self.info.family;
        processor.model = self.info.model;
        processor.stepping = self.info.stepping;
        processor.capabilities = self.info.capabilities;
    }

    /// The error of a recording whose engine could not have these settings.
    pub fn error(&self, source: ibs_client::Error) -> Error {
        Error::Setup {
            engine: self.engine,
            config: Box::new(self.config.clone()),
            source,
        }
    }
}
