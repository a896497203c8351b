// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs-client` with the driver.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ibs_client::counters::{Event, Modes, Pmu};
use ibs_client::{
    Allowed, Config, Device, Engine, Error, Flags, Message, PebsEvent, Records, Require, Sample,
    State, Target,
};

static CELL: AtomicU64 = AtomicU64::new(0);

extern "C" {
    fn sched_setaffinity(pid: i32, size: usize, mask: *const u64) -> i32;
}

fn run_on(cpus: u64) {
    // SAFETY: The call reads 8 bytes, and `cpus` has that many.
    assert_eq!(unsafe { sched_setaffinity(0, 8, &cpus) }, 0);
}

/// Loads and stores [`CELL`] until `is_done`. The limit is in rounds, not in time.
fn work_until(mut is_done: impl FnMut() -> bool) {
    for _ in 0..5000 {
        if is_done() {
            return;
        }
        for _ in 0..500 {
            CELL.store(CELL.load(Relaxed) + 1, Relaxed);
        }
    }
    panic!("the condition never held");
}

/// Calls every method of a device, and returns the samples of this process.
fn use_device(engine: Engine, period: u64, event: PebsEvent) -> Vec<Sample> {
    let pid = std::process::id() as i32;
    run_on(0b10);
    let device = Device::open(engine, 1).unwrap();
    assert_eq!((device.engine(), device.cpu()), (engine, 1));
    assert!(Device::path(engine, 1).ends_with(engine.name()));
    let busy = Device::open(engine, 1).unwrap_err();
    assert_eq!(busy.raw_os_error(), Some(16), "EBUSY");

    let info = device.info().unwrap();
    let Err(Error::Refused(refusal)) = device.configure(&Config::new(1)) else {
        panic!("a period of 1 was not refused");
    };
    assert_eq!(refusal.field, "period");
    assert!(
        matches!(refusal.allowed, Allowed::Range { min, max, .. } if (min..=max) == info.periods())
    );

    let mut config = Config::new(period);
    config.flags = Flags::STOP_WHEN_FULL;
    config.require = Require::USER | Require::REGISTERED;
    config.target = Target::Process(pid);
    config.event = event;
    device.configure(&config).unwrap();
    assert_eq!(device.config().unwrap(), config);
    device.set_buffer_size(9 * engine.record_size()).unwrap();
    device.set_poll_size(2).unwrap();
    let pmu = Pmu::of(&info).unwrap();
    let instructions = Event::parse(&pmu, "instructions").unwrap();
    let word = instructions.encode(&pmu, Modes::USER).unwrap();
    device.set_counters(&[word], Some(pid)).unwrap();
    device.register_thread().unwrap();

    let mut ring = device.map().unwrap();
    let mut records = Records::new(engine);
    assert_eq!(ring.capacity(), 8);
    device.enable().unwrap();
    work_until(|| device.message().unwrap() == Some(Message::Overflow));
    assert!(device.wait(None).unwrap());
    assert_eq!(ring.drain(&mut records), 8);
    device.restart().unwrap();
    device.pause().unwrap();
    assert!(device.info().unwrap().is(State::ENABLED | State::PAUSED));
    device.resume().unwrap();
    work_until(|| device.message().unwrap() == Some(Message::Overflow));
    device.disable().unwrap();
    device.unregister_thread().unwrap();
    run_on(0b11);
    assert!(!device.wait(Some(Duration::ZERO)).unwrap());
    assert_eq!(device.read(&mut records).unwrap(), 8);

    let stats = device.stats().unwrap();
    assert_eq!((stats.stored, stats.lost), (16, 0));
    assert_eq!(
        stats.taken,
        16 + stats.all_filtered() + stats.all_discarded()
    );
    assert!(device.counters().unwrap()[0].value > period);
    assert_eq!(
        (records.len(), records.as_bytes().len()),
        (16, 16 * engine.record_size())
    );

    let decode = |record| Sample::new(&info.decoder(), &record);
    let samples: Vec<_> = records.iter().map(decode).collect();
    for sample in &samples {
        assert_eq!(
            (sample.engine, sample.pid, sample.cpu),
            (engine, Some(pid), Some(1))
        );
        assert!(sample.ip.is_some() && !sample.kernel);
    }
    records.clear();
    assert!(records.is_empty());
    samples
}

pub fn op() {
    for sample in use_device(Engine::Op, 16384, PebsEvent::Loads) {
        assert_eq!(sample.period, Some(16384));
        let accesses_memory = sample.load == Some(true) || sample.store == Some(true);
        assert_eq!(sample.data_address.is_some(), accesses_memory);
    }
}

pub fn fetch() {
    for sample in use_device(Engine::Fetch, 4096, PebsEvent::Loads) {
        assert_eq!((sample.period, sample.completed), (Some(4096), Some(true)));
    }
}

pub fn pebs() {
    for sample in use_device(Engine::Pebs, 2003, PebsEvent::Stores) {
        assert!(sample.store == Some(true) && sample.data_address.is_some());
    }
}
