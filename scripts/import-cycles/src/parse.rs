// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads what each module of a crate defines, and the paths that it names.

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, ItemMod, Lit, Meta, UseTree, Visibility};

/// The segments of a Rust path.
pub type Segments = Vec<String>;

/// A module, in its own file or inline. Modules refer to each other by index; the root is 0.
#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub parent: usize,
    pub children: BTreeMap<String, usize>,
    pub items: BTreeSet<String>,
    pub traits: Vec<String>,
    pub macros: BTreeSet<String>,
    /// The names that `use` brings into scope, each with its path.
    pub aliases: Vec<(String, Segments)>,
    /// What precedes each `::*`, and whether that `use` is private.
    pub globs: Vec<(Segments, bool)>,
    /// The paths in code and in private `use` items.
    pub paths: BTreeSet<Segments>,
    /// The macros that are called by a bare name.
    pub macro_calls: BTreeSet<String>,
}

pub fn read_crate(root: &Path) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    add_module(&mut modules, 0, root, folder(root), &read_file(root)?)?;
    Ok(modules)
}

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn read_file(file: &Path) -> Result<Vec<Item>> {
    let context = || format!("cannot read {}", file.display());
    let text = std::fs::read_to_string(file).with_context(context)?;
    Ok(syn::parse_file(&text).with_context(context)?.items)
}

/// Adds a module and its descendants, whose files are in `dir`. Returns its index.
fn add_module(
    modules: &mut Vec<Module>,
    parent: usize,
    file: &Path,
    dir: &Path,
    items: &[Item],
) -> Result<usize> {
    let index = modules.len();
    modules.push(Module {
        file: file.into(),
        parent,
        ..Module::default()
    });
    for item in items.iter().filter(|item| !is_test_only(item)) {
        let Item::Mod(child) = item else {
            modules[index].define(item);
            modules[index].visit_item(item);
            continue;
        };
        let name = child.ident.to_string();
        let dir = dir.join(name.trim_start_matches("r#"));
        let child = if let Some((_, items)) = &child.content {
            add_module(modules, index, file, &dir, items)?
        } else if let Some(path) = path_attribute(child) {
            let file = folder(file).join(path);
            add_module(modules, index, &file, folder(&file), &read_file(&file)?)?
        } else {
            let file = Some(dir.join("mod.rs")).filter(|file| file.exists());
            let file = file.unwrap_or_else(|| dir.with_extension("rs"));
            add_module(modules, index, &file, &dir, &read_file(&file)?)?
        };
        modules[index].children.insert(name, child);
    }
    Ok(index)
}

fn path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|a| a.path().is_ident("path"))?;
    let Expr::Lit(value) = &attribute.meta.require_name_value().ok()?.value else {
        return None;
    };
    match &value.lit {
        Lit::Str(path) => Some(path.value()),
        _ => None,
    }
}

fn is_test_only(item: &Item) -> bool {
    let attributes: &[Attribute] = match item {
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    };
    attributes.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(list)
            if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}

impl Module {
    fn define(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => &item.ident,
            Item::Enum(item) => &item.ident,
            Item::Fn(item) => &item.sig.ident,
            Item::Static(item) => &item.ident,
            Item::Struct(item) => &item.ident,
            Item::Type(item) => &item.ident,
            Item::Union(item) => &item.ident,
            Item::Trait(item) => {
                self.traits.push(item.ident.to_string());
                &item.ident
            }
            Item::Macro(item) => {
                match &item.ident {
                    Some(name) => self.macros.extend([name.to_string()]),
                    None => self.define_from_tokens(item.mac.tokens.clone()),
                }
                return;
            }
            _ => return,
        };
        self.items.insert(name.to_string());
    }

    /// Takes `struct Name` and the like in a macro's arguments for definitions.
    fn define_from_tokens(&mut self, tokens: TokenStream) {
        let words: Vec<_> = tokens.into_iter().map(|token| token.to_string()).collect();
        for pair in words.windows(2) {
            if ["const", "enum", "fn", "static", "struct", "type"].contains(&&*pair[0]) {
                self.items.insert(pair[1].clone());
            }
        }
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.add_use(path, &tree.tree, is_private);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_private);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push((path, is_private)),
            UseTree::Name(tree) => (&tree.ident, None),
            UseTree::Rename(tree) => (&tree.ident, Some(tree.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if is_private {
            self.paths.insert(path.clone());
        }
        if let Some(alias) = alias.or_else(|| path.last().cloned()) {
            self.aliases.push((alias, path));
        }
    }

    /// Finds the paths in the arguments of a macro or an attribute, which `syn` does not parse.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    if mark.as_char() == '!' && punctuation.is_empty() && path.len() == 1 {
                        self.macro_calls.insert(path[0].clone());
                    }
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) if punctuation == "::" => path.push(name.to_string()),
                other => {
                    self.paths.insert(std::mem::take(&mut path));
                    match other {
                        // After a single dot comes a field or a method.
                        TokenTree::Ident(name) if punctuation != "." => path.push(name.to_string()),
                        TokenTree::Group(group) => self.add_tokens(group.stream()),
                        _ => {}
                    }
                }
            }
            punctuation.clear();
        }
        self.paths.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            let is_private = matches!(item.vis, Visibility::Inherited);
            self.add_use(Segments::new(), &item.tree, is_private);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            let segments = path.segments.iter().map(|s| s.ident.to_string());
            self.paths.insert(segments.collect());
        }
        visit::visit_path(self, path);
    }

    /// A capitalised name in a pattern is a constant or a variant, not a new variable.
    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.paths.insert(vec![name]);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let name = call.path.get_ident().map(ToString::to_string);
        self.macro_calls.extend(name);
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.add_tokens(list.tokens.clone());
    }
}
