// SPDX-License-Identifier: GPL-2.0

//! As `truth.h`, for the Rust programs. Each uses only some of this.
#![allow(dead_code)]

use std::collections::{BTreeMap, HashMap};
use std::mem::{offset_of, MaybeUninit};
use std::ptr::NonNull;

pub struct Random(pub u64);

impl Random {
    pub fn tell(&self) {
        println!("field Random 0 0 8");
        objects("Random", self, 1);
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

pub fn rounds() -> usize {
    let argument = std::env::args().nth(1);
    argument.map_or(1, |text| text.parse().unwrap())
}

pub fn objects<T>(name: &str, first: *const T, count: usize) {
    let (start, size) = (first as usize, size_of::<T>());
    println!("objects {name} {start:x} {size} {count}");
}

/// A container itself, as opposed to its elements.
pub fn container<T>(container: &T) {
    println!("field library * 0 1");
    objects(
        "library",
        (container as *const T).cast::<u8>(),
        size_of::<T>(),
    );
}

pub fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! fields {
    ($type:ident: $($($member:ident).+),+) => {$(
        println!(
            "field {} {} {} {}",
            stringify!($type),
            stringify!($($member).+).replace(' ', ""),
            std::mem::offset_of!($type, $($member).+),
            truth::size_of_field(|object: &$type| &object.$($member).+)
        );
    )+};
}

pub fn mark_time() {
    // SAFETY: Every x86-64 CPU has this instruction.
    println!("time {}", unsafe { std::arch::x86_64::_rdtsc() });
}

/// The standard library keeps its own fields private, so they are found by what they hold.
pub fn words<T>(object: &T) -> &[usize] {
    // SAFETY: The callers' types are aligned as words are, and have no padding.
    unsafe { std::slice::from_raw_parts((object as *const T).cast(), size_of::<T>() / 8) }
}

/// A control byte for each bucket follows the last one.
pub fn tell_control_bytes<K, V>(map: &HashMap<K, V>) {
    let last = map.keys().map(|key| key as *const K as usize).max();
    let control = words(map).iter().filter(|&&word| Some(word) > last).min();
    let count = map.capacity().next_power_of_two() + 16;
    objects("-", *control.unwrap() as *const u8, count);
}

/// A copy of the library's own definition, which the compiler lays out alike.
struct LeafNode<K, V> {
    parent: Option<NonNull<u8>>,
    parent_idx: MaybeUninit<u16>,
    len: u16,
    keys: [MaybeUninit<K>; 11],
    vals: [MaybeUninit<V>; 11],
}

/// A program may call this for one type of map.
pub fn tell_btree_nodes<K, V>(map: &BTreeMap<K, V>) {
    let field = |name: &str, offset: usize, size: usize| {
        println!("field LeafNode|InternalNode.data {name} {offset} {size}");
    };
    let keys = offset_of!(LeafNode<K, V>, keys);
    field("parent", offset_of!(LeafNode<K, V>, parent), 8);
    field("parent_idx", offset_of!(LeafNode<K, V>, parent_idx), 2);
    field("len", offset_of!(LeafNode<K, V>, len), 2);
    field("keys|keys[]|keys[].*", keys, 11 * size_of::<K>());
    println!("field InternalNode edges|edges[]|edges[].* 0 96");

    let mut words = words(map).to_vec();
    words.sort();
    let mut pending = vec![(words[2] as *const LeafNode<K, V>, words[0])];
    let mut count = 0;
    while let Some((node, height)) = pending.pop() {
        objects("LeafNode", node, 1);
        // SAFETY: It is a node of the map. One above the leaves has its edges right after this part.
        unsafe {
            let (len, edges) = (usize::from((*node).len), node.add(1).cast::<[_; 12]>());
            count += len;
            if height > 0 {
                objects("InternalNode", edges, 1);
                pending.extend((0..=len).map(|edge| ((*edges)[edge], height - 1)));
            }
        }
    }
    assert_eq!(count, map.len());
}
