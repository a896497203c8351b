// SPDX-License-Identifier: MIT OR GPL-2.0

//! Allocates through Rust's collections, and prints samples as `probe.h` does.

use std::collections::{BTreeMap, HashMap};

extern "C" {
    fn clock_gettime(clock: i32, time: &mut [u64; 2]) -> i32;
}

#[inline(never)]
fn probe<T>(value: &T, line: u32) {
    let (mut time, address) = ([0; 2], value as *const T as usize);
    // SAFETY: `time` has the layout of a `timespec`.
    unsafe { clock_gettime(1, &mut time) };
    let [seconds, ns] = time;
    println!("{} {seconds}{ns:09} {address} {line}", std::process::id());
}

fn main() {
    let (mut numbers, mut table, mut sorted) = (Vec::new(), HashMap::new(), BTreeMap::new());
    for number in 0..50u64 {
        numbers.push(number);
        probe(&numbers[0], line!() - 1);
        table.insert(number, number);
        probe(&table[&number], line!() - 1);
        sorted.insert(number, number);
        probe(&sorted[&number], line!() - 1);
    }
    probe(&*Box::new(numbers.len()), line!());
    probe(&vec![0u8; numbers.len()][7], line!());
    probe(&format!("{numbers:?}").as_bytes()[7], line!());
}
