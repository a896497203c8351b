// SPDX-License-Identifier: MIT OR GPL-2.0

//! Follows each path to the file that defines what it names.

use crate::parse::Module;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// For each file, the other files that it imports, and the names that it takes from each.
pub type Imports<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, BTreeSet<&'a str>>>;

/// What a name stands for. It can stand for several things, such as a module and a function.
#[derive(Clone, Copy)]
enum Meaning {
    Module(usize),
    ItemOf(usize),
    OtherCrate,
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The lookups under way, because globs can lead in circles.
    active: Vec<(usize, &'a str)>,
}

impl<'a> Resolver<'a> {
    fn name(&mut self, index: usize, name: &'a str) -> Vec<Meaning> {
        let module = &self.modules[index];
        match name {
            "crate" => return vec![Meaning::Module(0)],
            "self" => return vec![Meaning::Module(index)],
            "super" => return vec![Meaning::Module(module.parent)],
            _ => {}
        }
        let mut found = Vec::from_iter(module.children.get(name).copied().map(Meaning::Module));
        if module.items.contains(name) || module.macros.contains(name) {
            found.push(Meaning::ItemOf(index));
        }
        if self.active.contains(&(index, name)) {
            return found;
        }
        self.active.push((index, name));
        for (_, path) in module.aliases.iter().filter(|(alias, _)| alias == name) {
            found.extend(self.path(index, path));
        }
        if found.is_empty() {
            for (path, _) in &module.globs {
                for meaning in self.glob(index, path) {
                    if let Meaning::Module(source) = meaning {
                        found.extend(self.name(source, name));
                    }
                }
            }
        }
        self.active.pop();
        found
    }

    /// What precedes a `::*`. That path is not itself looked for among the module's globs.
    fn glob(&mut self, index: usize, path: &'a [String]) -> Vec<Meaning> {
        if self.active.contains(&(index, "*")) {
            return Vec::new();
        }
        self.active.push((index, "*"));
        let found = self.path(index, path);
        self.active.pop();
        found
    }

    fn path(&mut self, index: usize, path: &'a [String]) -> Vec<Meaning> {
        let Some((first, rest)) = path.split_first() else {
            return Vec::new();
        };
        let mut found = self.name(index, first);
        if found.is_empty() {
            return vec![Meaning::OtherCrate];
        }
        for segment in rest {
            // What follows an item is its variant or its method, so the item is the answer.
            let Some(&Meaning::Module(module)) =
                found.iter().find(|m| matches!(m, Meaning::Module(_)))
            else {
                break;
            };
            found = self.name(module, segment);
            if found.is_empty() {
                // The crate compiles, so a macro or `include!` must define it there.
                found.push(Meaning::ItemOf(module));
            }
        }
        found
    }

    /// The modules whose items this one names, each with the name.
    fn uses(&mut self, index: usize) -> Vec<(usize, &'a str)> {
        let modules = self.modules;
        let module = &modules[index];
        let mut uses = Vec::new();
        for path in &module.paths {
            for meaning in self.path(index, path) {
                if let (Meaning::ItemOf(owner), Some(name)) = (meaning, path.last()) {
                    uses.push((owner, name.as_str()));
                }
            }
        }
        for (path, _) in module.globs.iter().filter(|(_, is_private)| *is_private) {
            for meaning in self.glob(index, path) {
                match meaning {
                    // A trait is used without being named, so a glob counts as naming it.
                    Meaning::Module(owner) => {
                        uses.extend(modules[owner].traits.iter().map(|name| (owner, &**name)));
                    }
                    Meaning::ItemOf(owner) => uses.push((owner, "*")),
                    Meaning::OtherCrate => {}
                }
            }
        }
        // A `macro_rules!` macro is in scope without a `use`.
        for name in module.macro_calls.difference(&module.macros) {
            let owners = (0..modules.len()).filter(|&m| modules[m].macros.contains(name));
            uses.extend(owners.map(|owner| (owner, name.as_str())));
        }
        uses
    }
}

/// A module's ancestors from the root down, then the module itself.
fn lineage(modules: &[Module], index: usize) -> Vec<usize> {
    let parent = |&index: &usize| (index != 0).then(|| modules[index].parent);
    let mut lineage: Vec<_> = std::iter::successors(Some(index), parent).collect();
    lineage.reverse();
    lineage
}

/// The imports between files, and those between sibling modules with all that is inside them.
pub fn imports<'a>(modules: &'a [Module]) -> (Imports<'a>, Imports<'a>) {
    let mut resolver = Resolver {
        modules,
        active: Vec::new(),
    };
    let add = |imports: &mut Imports<'a>, user: usize, owner: usize, name| {
        let (file, other) = (&modules[user].file, &modules[owner].file);
        if file != other {
            let files = imports.entry(file).or_default();
            files.entry(other).or_default().insert(name);
        }
    };
    let (mut files, mut siblings) = (Imports::new(), Imports::new());
    for user in 0..modules.len() {
        for (owner, name) in resolver.uses(user) {
            add(&mut files, user, owner, name);
            let mut pairs = std::iter::zip(lineage(modules, user), lineage(modules, owner));
            if let Some((user, owner)) = pairs.find(|(a, b)| a != b) {
                add(&mut siblings, user, owner, name);
            }
        }
    }
    (files, siblings)
}
