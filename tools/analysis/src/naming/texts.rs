// SPDX-License-Identifier: MIT OR GPL-2.0

//! Numbers texts, so that each is kept once.

use std::sync::Arc;

use foldhash::HashMap;

/// Stands for a text. Equal texts have equal ids, which count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextId(pub u32);

#[derive(Default)]
pub(super) struct Texts {
    texts: Vec<Arc<str>>,
    ids: HashMap<Arc<str>, TextId>,
}

impl Texts {
    pub fn id(&mut self, text: &str) -> TextId {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let (id, text) = (TextId(self.texts.len() as u32), Arc::<str>::from(text));
            self.texts.push(text.clone());
            self.ids.insert(text, id);
            id
        })
    }

    pub fn get(&self, id: TextId) -> &str {
        &self.texts[id.0 as usize]
    }
}
