// SPDX-License-Identifier: MIT OR GPL-2.0

//! A cache in front of a hash map, which was most of the cost of replaying a record.

use foldhash::HashMap;

const ENTRIES: usize = 64;

/// A value that changes in the map may keep its old value here.
#[derive(Clone)]
pub struct Recent([Option<(u64, u32)>; ENTRIES]);

impl Default for Recent {
    fn default() -> Self {
        Self([None; ENTRIES])
    }
}

impl Recent {
    #[inline]
    pub fn get(&mut self, key: u64, map: &HashMap<u64, u32>) -> Option<u32> {
        let entry = &mut self.0[key as usize % ENTRIES];
        match *entry {
            Some((known, value)) if known == key => Some(value),
            _ => Some(entry.insert((key, *map.get(&key)?)).1),
        }
    }
}
