// SPDX-License-Identifier: MIT OR GPL-2.0

//! Variables that lie beyond an anonymous part of their binary.

use crate::lab::{hex, sample, Lab, PID};
use ibs_symbols::{AddressSpaces, Symbolizer};
use ibs_trace::Mapping;

/// The names of the variables that `far.c` in `file` prints, with all its mappings or with only
/// those that the driver would report. The accesses are from its own code, or from elsewhere.
fn names(lab: &Lab, file: &str, lazy: bool, from_within: bool) -> Vec<String> {
    let output = lab.run("./prog");
    let (addresses, maps) = output.split_once('\n').unwrap();
    let addresses = Vec::from_iter(addresses.split(' ').map(hex));
    let (code, variables) = (addresses[0], &addresses[1..]);
    let identified = lab.identify(file);
    let all = Vec::from_iter(maps.lines().map(|line| {
        let mut columns = line.split_whitespace();
        let (start, end) = columns.next().unwrap().split_once('-').unwrap();
        let mut mapping = if line.ends_with(file) {
            identified.clone()
        } else {
            Mapping::default()
        };
        (mapping.pid, mapping.lazy) = (PID, lazy);
        (mapping.start, mapping.end) = (hex(start), hex(end));
        let mode = columns.next().unwrap();
        (mapping.writable, mapping.executable) = (mode.contains('w'), mode.contains('x'));
        mapping.offset = hex(columns.next().unwrap());
        mapping.path = columns.nth(2).unwrap_or_default().into();
        mapping
    }));
    let name = |&address: &u64| {
        let has = |m: &Mapping, address| (m.start..m.end).contains(&address);
        let own = all.iter().find(|m| has(m, address)).unwrap();
        let is_below = |m: &Mapping| m.end == own.start && !own.path.has_root();
        let is_reported = |m: &&Mapping| !lazy || has(m, code) || has(m, address) || is_below(m);
        let events = all.iter().filter(is_reported).map(|m| m.clone().into());
        let spaces = AddressSpaces::new(events.collect());
        let mut symbolizer = Symbolizer::new(&spaces, &lab.search);
        let place = spaces.place(&sample(if from_within { code } else { 0x1000 }), address);
        let variable = symbolizer.variable(&place);
        variable.map_or(String::new(), |(id, _)| symbolizer.describe(id).name)
    };
    variables.iter().map(name).collect()
}

const ALL: [&str; 3] = ["guarded", "large_zeroed", "large_data"];

#[test]
fn a_program_has_variables_past_a_guard_page_and_in_large_sections() {
    for flags in ["", "-mcmodel=medium", "-mcmodel=medium -no-pie"] {
        let lab = Lab::new(&format!("cc {flags} far.c -o prog"));
        for lazy in [false, true] {
            assert_eq!(names(&lab, "prog", lazy, false), ALL, "{flags} {lazy}");
        }
    }
}

#[test]
fn bss_has_its_variables_in_a_segment_after_a_gap() {
    for flags in ["", "-no-pie", "-mcmodel=medium"] {
        for start in ["0x10000000", "0x10000840"] {
            let lab = Lab::new(&format!("cc {flags} -Wl,-Tbss={start} far.c -o prog"));
            for lazy in [false, true] {
                let names = names(&lab, "prog", lazy, false);
                assert_eq!(names, ALL, "{flags} {start} {lazy}");
            }
        }
    }
}

#[test]
fn a_library_has_them_only_while_it_is_sure_to_be_loaded() {
    let lab = Lab::new("cc -shared -fPIC far.c -o far.so; cc ./far.so -o prog");
    for lazy in [false, true] {
        assert_eq!(names(&lab, "far.so", lazy, true), ALL, "{lazy}");
        assert_eq!(names(&lab, "far.so", lazy, false)[0], "", "{lazy}");
    }
}
