// SPDX-License-Identifier: MIT OR GPL-2.0

//! The files that a trace carries: the vDSO and, in an archive, the binaries.

use foldhash::HashMap;
use ibs_trace::StoredFile;

use crate::bytes::Bytes;
use crate::search::Store;

#[derive(Debug, Default)]
pub(crate) struct StoredFiles(HashMap<String, Bytes>);

impl StoredFiles {
    /// Joins the `parts`, and leaves out a file that lacks one.
    pub fn new(parts: Vec<StoredFile>) -> Self {
        let (mut whole, mut partial) = (HashMap::default(), HashMap::<_, Vec<u8>>::default());
        for part in parts {
            let before = partial.remove(&part.key).filter(|_| part.offset != 0);
            let mut bytes = before.unwrap_or_default();
            if bytes.len() as u64 != part.offset {
                continue;
            }
            bytes.extend(part.bytes);
            match bytes.len() as u64 == part.size {
                true => drop(whole.insert(part.key, bytes.into())),
                false => drop(partial.insert(part.key, bytes)),
            }
        }
        Self(whole)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl Store for StoredFiles {
    fn get(&self, key: &str) -> Option<Bytes> {
        self.0.get(key).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_there_only_if_all_its_parts_are() {
        let file = Vec::from_iter((0..9 << 20).map(|n: u32| (n >> 16) as u8));
        let parts = Vec::from_iter(StoredFile::parts("key", &file));
        let read = |parts| StoredFiles::new(parts).get("key");
        assert!(read(parts.clone()).is_some_and(|bytes| *bytes == file));
        for missing in 0..parts.len() {
            let rest = [&parts[..missing], &parts[missing + 1..]].concat();
            assert!(read(rest).is_none());
        }
    }
}
