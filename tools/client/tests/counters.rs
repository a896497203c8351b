// SPDX-License-Identifier: MIT OR GPL-2.0

//! Counter requests against words worked out from the register layouts.

use ibs_client::counters::{Error, Event, FetchRequest, Modes, OpRequest, Pmu, Register, Request};
use ibs_client::{Config, Flags};

fn pmu(name: &str) -> Pmu {
    let (family, model, capabilities) = match name {
        "k8" => (0xf, 0x21, 0),
        "k10-b" => (0x10, 0x02, 0),
        "k10" => (0x10, 0x04, 0x1f),
        "bulldozer" => (0x15, 0x01, 0xff),
        "zen2" => (0x17, 0x31, 0x3ff),
        "zen3" => (0x19, 0x01, 0x3ff),
        "zen4" => (0x19, 0x11, 0xbff),
        _ => return Pmu::intel(),
    };
    Pmu::amd(family, model, capabilities).unwrap()
}

fn word(cpu: &str, text: &str) -> Result<u64, String> {
    let pmu = pmu(cpu);
    let word = Event::parse(&pmu, text).and_then(|event| event.encode(&pmu, Modes::all()));
    word.map_err(|error| error.to_string())
}

fn counting(codes: &[u16]) -> Request {
    let mut request = Request::default();
    request.events = codes.iter().map(|&code| Event::new(code, 0)).collect();
    request.default_modes = Modes::USER;
    request
}

fn op_control(cpu: &str, period: u64, count_ops: bool) -> Result<u64, Error> {
    let mut request = Request::default();
    request.op = Some(OpRequest { period, count_ops });
    Ok(request.encode(&pmu(cpu))?.controls[0].value)
}

fn fetch_control(period: u64, randomize: bool) -> Result<u64, Error> {
    let mut request = Request::default();
    request.fetch = Some(FetchRequest { period, randomize });
    Ok(request.encode(&pmu("zen4"))?.controls[0].value)
}

fn places(registers: &[Register]) -> Vec<(u32, u32)> {
    registers
        .iter()
        .map(|register| (register.number, register.address))
        .collect()
}

#[test]
fn each_option_sets_its_own_bits() {
    for (cpu, text, expected) in [
        ("zen4", "cycles", 0x53_0076),
        ("intel", "cycles", 0x53_003c),
        ("intel", "cache-misses:u", 0x51_412e),
        ("k8", "instructions:k", 0x52_00c0),
        ("zen4", " Branch_Misses : U : K", 0x53_00c3),
        ("zen4", "instructions:edge", 0x57_00c0),
        ("zen4", "instructions:inv:cmask=0xff", 0xffd3_00c0),
        ("k10", "instructions:cmask=3", 0x0353_00c0),
        ("bulldozer", "instructions:cmask=4", 0x0453_00c0),
        ("k10", "cycles:guest", 0x100_0053_0076),
        ("k10", "cycles:host", 0x200_0053_0076),
        ("zen2", "dispatches", 0x53_0729),
        ("zen2", "dispatches:load:load-store", 0x53_0529),
        ("zen3", "l1-fills", 0x53_5f44),
        ("zen4", "l1-fills", 0x53_df44),
        ("zen4", "icache:miss", 0x1_0053_188e),
        ("zen4", "r10284188e:u", 0x1_02d5_188e),
        ("zen4", "0xC0", 0x53_00c0),
    ] {
        assert_eq!(word(cpu, text), Ok(expected), "{cpu} {text}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    for (cpu, text, expected) in [
        (
            "zen4",
            "cycle",
            "'cycle' is not known: choose from cycles, instructions",
        ),
        ("zen4", "", "'' is not known"),
        (
            "zen4",
            "dispatches:lod",
            "'lod' is not known: choose from load, store",
        ),
        ("zen2", "l1-fills", "does not have the event l1-fills"),
        (
            "zen3",
            "l1-fills:cxl",
            "does not have the unit mask l1-fills:cxl",
        ),
        (
            "zen4",
            "icache:hit:miss",
            "unit masks of icache cannot be combined",
        ),
        (
            "k10",
            "cycles:cmask=4",
            "the counter mask must be from 0 to 3",
        ),
        (
            "k8",
            "cycles:cmask=4",
            "the counter mask must be from 0 to 3",
        ),
        ("zen4", "cycles:cmask=256", "from 0 to 255"),
        ("k8", "r1000000d0", "does not have event 0x1d0"),
        ("k8", "cycles:guest", "guest and host"),
        ("intel", "cycles:host", "guest and host"),
        ("zen4", "r800c0", "made of the bits 0xfff84ffff"),
    ] {
        let error = word(cpu, text).unwrap_err();
        assert!(error.contains(expected), "{cpu} {text}: {error}");
    }
    let zen4 = pmu("zen4");
    assert_eq!(
        Event::new(0xc0, 0).encode(&zen4, Modes::empty()),
        Err(Error::NoMode)
    );
    assert!(matches!(
        Event::new(0x1000, 0).encode(&zen4, Modes::USER),
        Err(Error::Range(_))
    ));
}

#[test]
fn impossible_requests_are_refused() {
    assert_eq!(Pmu::amd(0x5, 0, 0), Err(Error::UnknownCpu));
    assert_eq!(
        counting(&[0xc0]).encode(&Pmu::intel()),
        Err(Error::UnknownCpu)
    );
    assert_eq!(counting(&[]).encode(&pmu("zen4")), Err(Error::Empty));
    let five = counting(&[0xc0; 5]);
    assert_eq!(
        five.encode(&pmu("k10")),
        Err(Error::TooMany {
            events: 5,
            counters: 4
        })
    );
    assert!(five.encode(&pmu("bulldozer")).is_ok());
    assert_eq!(
        op_control("k8", 4096, false),
        Err(Error::Absent("IBS".into()))
    );
    assert_eq!(
        op_control("k10-b", 4096, true),
        Err(Error::Absent("op counting".into()))
    );
    assert_eq!(op_control("k10-b", 4096, false), Ok(0x2_0100));
}

#[test]
fn events_take_the_lowest_free_counters_and_are_each_checked() {
    let mut request = counting(&[0x76, 0xc0]);
    request.unavailable = 0b0101;
    request.events[1].modes = Modes::KERNEL;
    let encoding = request.encode(&pmu("k10")).unwrap();
    assert_eq!(
        places(&encoding.controls),
        [(1, 0xc001_0001), (3, 0xc001_0003)]
    );
    assert_eq!(places(&encoding.data), [(1, 0xc001_0005), (3, 0xc001_0007)]);
    assert_eq!(
        (encoding.controls[0].value, encoding.controls[1].value),
        (0x51_0076, 0x52_00c0)
    );
    assert_eq!(encoding.data[1].rdpmc, Some(3));

    // Event 0 sits on counter 1, and it is event 0 that this CPU lacks.
    request.events[0].code = 0x1d0;
    assert_eq!(
        request.encode(&pmu("k8")),
        Err(Error::Absent("event 0x1d0".into()))
    );
    request.unavailable = 0b0111;
    assert_eq!(request.encode(&pmu("k10")), Err(Error::NoCounter(0xc0)));
}

#[test]
fn counters_come_first_then_fetch_then_op() {
    let mut request = counting(&[0xc0]);
    request.fetch = Some(FetchRequest {
        period: 0x1000,
        randomize: false,
    });
    request.op = Some(OpRequest {
        period: 0x1000,
        count_ops: true,
    });
    let encoding = request.encode(&pmu("zen4")).unwrap();
    assert_eq!(
        places(&encoding.controls),
        [(0, 0xc001_0200), (6, 0xc001_1030), (7, 0xc001_1033)]
    );
    let mut expected = vec![(0, 0xc001_0201)];
    expected.extend((6..16).zip(0xc001_1030..));
    assert_eq!(places(&encoding.data), expected);
    assert_eq!((encoding.fetch_base, encoding.op_base), (Some(1), Some(4)));

    request.fetch = None;
    let encoding = request.encode(&pmu("k10")).unwrap();
    assert_eq!(
        (encoding.controls[1].number, encoding.data[1].number),
        (5, 7)
    );
    assert_eq!((encoding.fetch_base, encoding.op_base), (None, Some(1)));
}

#[test]
fn a_period_is_encoded_whole_or_refused() {
    assert_eq!(fetch_control(16, false), Ok(1 << 48 | 1));
    assert_eq!(
        fetch_control(0xf_fff0, true),
        Ok(1 << 57 | 1 << 48 | 0xffff)
    );
    assert_eq!(op_control("k10", 0x90, true), Ok(0xa_0009));
    assert_eq!(op_control("zen4", 0x10_0000, false), Ok(0x12_0000));
    assert_eq!(op_control("zen4", 0x7ff_fff0, false), Ok(0x7f2_ffff));
    for period in [0, 15, 17, 0x10_0000, 1 << 32 | 16] {
        let error = fetch_control(period, false).unwrap_err().to_string();
        assert_eq!(
            error,
            "the fetch period must be a multiple of 16 from 16 to 1048560"
        );
    }
    for (cpu, period) in [
        ("zen4", 0x80),
        ("zen4", 0x91),
        ("zen4", 0x800_0000),
        ("k10", 0x10_0000),
    ] {
        assert!(
            matches!(op_control(cpu, period, false), Err(Error::Range(_))),
            "{cpu} {period}"
        );
    }
}

#[test]
fn ibs_parameters_become_a_device_config() {
    let op = Config::from(OpRequest {
        period: 4096,
        count_ops: false,
    });
    assert_eq!((op.period, op.flags), (4096, Flags::COUNT_CYCLES));
    let fetch = Config::from(FetchRequest {
        period: 16,
        randomize: false,
    });
    assert_eq!((fetch.period, fetch.flags), (16, Flags::NO_JITTER));
}
