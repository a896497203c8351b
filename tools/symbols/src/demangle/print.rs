// SPDX-License-Identifier: MIT OR GPL-2.0

//! Prints a parsed name, with the spaces and parentheses of `c++filt`.
//!
//! A C++ type surrounds what it declares, as `int (*` and `)[3]` do. So each node has a left and a
//! right part. A method returns `None` if the name makes no sense, or if a limit is reached.

use super::output::Output;
use super::tree::{Id, Kind, Tree, MAX_DEPTH, NOTHING};
use std::collections::HashMap;
use std::fmt::Write;

/// How many times nodes may be visited, since visits need not print anything.
const MAX_STEPS: usize = 1 << 18;

/// The template arguments that parameters refer to, as an index into [`Printer::scopes`].
type Scope = Option<usize>;

/// A node, and the scope in which it is to be read.
type Scoped = (Id, Scope);

pub(super) fn print(tree: &Tree, root: Id) -> Option<String> {
    let mut printer = Printer {
        tree,
        out: Output::default(),
        last: 0,
        scopes: Vec::new(),
        first_scopes: HashMap::new(),
        template: None,
        lambda: None,
        pack_index: Some(0),
        ancestors: Vec::new(),
        steps: 0,
    };
    let is_complete = printer.whole((root, None)).is_some();
    printer.out.finish(is_complete)
}

struct Printer<'a> {
    tree: &'a Tree<'a>,
    out: Output,
    /// The last byte that was written, even if it was then taken back.
    last: u8,
    /// A list of template arguments, and the scope in which those are to be read.
    scopes: Vec<Scoped>,
    /// The scope in which each template parameter was first printed as a reference.
    first_scopes: HashMap<Id, Scope>,
    /// The arguments of the template whose name is being printed.
    template: Option<Id>,
    /// The template parameters of the lambda whose signature is being printed.
    lambda: Option<&'a [Id]>,
    /// The member that a pack stands for now, or `None` for all of them.
    pack_index: Option<usize>,
    ancestors: Vec<Id>,
    steps: usize,
}

impl<'a> Printer<'a> {
    fn put(&mut self, text: &str) -> Option<()> {
        self.last = text.bytes().last().unwrap_or(self.last);
        self.out.write_str(text).ok()
    }

    fn put_if(&mut self, condition: bool, text: &str) -> Option<()> {
        self.put(if condition { text } else { "" })
    }

    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_STEPS && self.ancestors.len() <= MAX_DEPTH).then_some(())
    }

    fn within<T>(&mut self, id: Id, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.step()?;
        self.ancestors.push(id);
        let result = work(self);
        self.ancestors.pop();
        result
    }

    fn enter(&mut self, arguments: Option<Id>, outer: Scope) -> Scope {
        self.scopes.extend(arguments.map(|list| (list, outer)));
        arguments.map_or(outer, |_| Some(self.scopes.len() - 1))
    }

    fn argument(&self, index: usize, scope: Scope) -> Option<Scoped> {
        let (list, outer) = self.scopes[scope?];
        Some((*self.tree.get(list).1.get(index)?, outer))
    }

    /// What `node` stands for, if it is a template parameter.
    fn resolve(&mut self, mut node: Scoped) -> Option<Scoped> {
        while let (&Kind::Parameter(index), None) = (self.tree.get(node.0).0, self.lambda) {
            self.step()?;
            node = self.argument(index, node.1)?;
            if let ((Kind::List, pack), Some(index)) = (self.tree.get(node.0), self.pack_index) {
                node.0 = *pack.get(index)?;
            }
        }
        Some(node)
    }

    /// The sign and target of a pointer or reference. References to references collapse.
    fn target(&mut self, sign: &'a str, (id, mut scope): Scoped) -> Option<(&'a str, Scoped)> {
        if sign == "*" {
            return Some((sign, (id, scope)));
        }
        // `c++filt` reads a repeated `T&` as it did the first, even within another template.
        if matches!(self.tree.get(id).0, Kind::Parameter(_)) && self.lambda.is_none() {
            let first = *self.first_scopes.entry(id).or_insert(scope);
            let (own, outer) = self.ancestors.split_last()?;
            if !outer.contains(own) && !outer.contains(&id) {
                scope = first;
            }
        }
        let (inner, inner_scope) = self.resolve((id, scope))?;
        Some(match self.tree.get(inner) {
            (&Kind::Pointer("&"), &[target]) => ("&", (target, inner_scope)),
            (&Kind::Pointer("&&"), &[target]) => (sign, (target, inner_scope)),
            _ => (sign, (id, scope)),
        })
    }

    /// The kind of a type, and its own type if it has one. An array's qualifiers are its elements'.
    fn shape(&mut self, node: Scoped) -> Option<(&'a Kind<'a>, Scoped)> {
        let (id, scope) = self.resolve(node)?;
        let (kind, children) = self.tree.get(id);
        let inner = (children.first().copied().unwrap_or(NOTHING), scope);
        if *kind == Kind::Qualified {
            if let array @ (Kind::Array, _) = self.within(id, |printer| printer.shape(inner))? {
                return Some(array);
            }
        }
        Some((kind, inner))
    }

    fn has_right_part(&mut self, mut node: Scoped) -> Option<bool> {
        loop {
            self.step()?;
            node = match self.shape(node)? {
                (Kind::Array | Kind::FunctionType, _) => return Some(true),
                (&Kind::Pointer(sign), inner) => self.within(node.0, |p| p.target(sign, inner))?.1,
                (Kind::MemberPointer | Kind::Qualified, inner) => inner,
                _ => return Some(false),
            };
        }
    }

    fn whole(&mut self, node: Scoped) -> Option<()> {
        self.left(node)?;
        self.right(node)
    }

    /// The left part of what a pointer or the like leads to.
    fn open(&mut self, target: Scoped, is_pointer: bool) -> Option<()> {
        self.left(target)?;
        match self.shape(target)?.0 {
            Kind::Array => self.put(" ("),
            Kind::FunctionType => {
                let is_joined = self.last == b' ' || is_pointer && b"(*".contains(&self.last);
                self.put(if is_joined { "(" } else { " (" })
            }
            _ => Some(()),
        }
    }

    fn close(&mut self, target: Scoped) -> Option<()> {
        let is_open = matches!(self.shape(target)?.0, Kind::Array | Kind::FunctionType);
        self.put_if(is_open, ")")?;
        self.right(target)
    }

    fn left(&mut self, node: Scoped) -> Option<()> {
        let resolved = self.resolve(node)?;
        self.within(node.0, |printer| printer.left_of_resolved(resolved))
    }

    fn left_of_resolved(&mut self, (id, scope): Scoped) -> Option<()> {
        match self.tree.get(id) {
            (Kind::Name(name), _) => self.put(name),
            (Kind::Word(word), _) => self.put(word),
            (Kind::Form(form) | Kind::Atom(form), children) => self.form(form, children, scope),
            (Kind::Nested | Kind::Local, children) => self.form("%::%", children, scope),
            (Kind::Declaration(_), children) => self.form("%", children, scope),
            (Kind::List, items) => self.list(items, scope),
            (Kind::Structor(prefix), &[class]) => self.put(prefix).and(self.whole((class, scope))),
            (Kind::Conversion, children) => {
                let scope = self.enter(self.template, scope);
                self.form("operator %", children, scope)
            }
            (Kind::Template, &[name, arguments]) => {
                let outer = self.template.replace(arguments);
                self.whole((name, scope))?;
                self.put(if self.last == b'<' { " <" } else { "<" })?;
                self.whole((arguments, scope))?;
                self.template = outer;
                self.put(if self.last == b'>' { " >" } else { ">" })
            }
            (&Kind::Parameter(index), _) => self.lambda_parameter(index),
            (Kind::Lambda, children) => self.lambda(children, scope),
            (Kind::Expansion, &[pattern]) => self.expand((pattern, scope)),
            (Kind::PackSize, &[pack]) => {
                let size = self.size((pack, scope))?;
                self.put(&size.to_string())
            }
            (Kind::Fold, &[form]) => {
                let outer = self.pack_index.take();
                self.whole((form, scope))
                    .inspect(|()| self.pack_index = outer)
            }
            (Kind::Pointer(sign), &[target]) => {
                let (sign, target) = self.target(sign, (target, scope))?;
                self.open(target, true)?;
                self.put(sign)
            }
            (Kind::MemberPointer, &[member, class]) => {
                self.open((member, scope), false)?;
                self.put_if(self.last != b'(', " ")?;
                self.form("%::*", &[class], scope)
            }
            (Kind::Qualified, _) => self.qualified((id, scope)),
            (Kind::Array, &[element, _]) => self.left((element, scope)),
            (Kind::FunctionType, &[result, ..]) => self.result((result, scope)),
            (Kind::Function, &[name, ref signature @ ..]) => {
                let arguments = self.tree.template_of(name).map(|template| template.1);
                let inner = self.enter(arguments, scope);
                self.result((signature[0], inner))?;
                self.whole((name, scope))?;
                self.signature(signature, inner)
            }
            _ => None,
        }
    }

    fn right(&mut self, node: Scoped) -> Option<()> {
        let (id, scope) = self.resolve(node)?;
        self.within(node.0, |printer| match printer.tree.get(id) {
            (Kind::Pointer(sign), &[target]) => {
                let (_, target) = printer.target(sign, (target, scope))?;
                printer.close(target)
            }
            (Kind::Qualified, &[inner, _]) if *printer.shape((id, scope))?.0 == Kind::Array => {
                printer.right((inner, scope))
            }
            (Kind::MemberPointer | Kind::Qualified, &[inner, _]) => printer.close((inner, scope)),
            (Kind::Array, &[element, length]) => {
                printer.put_if(printer.last != b']', " ")?;
                printer.form("[%]", &[length], scope)?;
                printer.right((element, scope))
            }
            (Kind::FunctionType, signature) => printer.signature(signature, scope),
            _ => Some(()),
        })
    }

    /// A qualifier that a template argument has already is printed once.
    fn qualified(&mut self, mut node: Scoped) -> Option<()> {
        let mut qualifiers = Vec::<Scoped>::new();
        loop {
            let (id, scope) = self.resolve(node)?;
            let (Kind::Qualified, &[inner, qualifier]) = self.tree.get(id) else {
                break;
            };
            let is_same = |other: &Scoped| self.tree.get(other.0) == self.tree.get(qualifier);
            if !qualifiers.iter().any(is_same) {
                qualifiers.push((qualifier, scope));
            }
            self.step().filter(|()| qualifiers.len() < MAX_DEPTH)?;
            node = (inner, scope);
        }
        match self.shape(node)?.0 {
            Kind::Array => self.left(node)?,
            _ => self.open(node, false)?,
        }
        qualifiers.into_iter().rev().try_for_each(|q| self.whole(q))
    }

    /// The left part of a function's return type.
    fn result(&mut self, result: Scoped) -> Option<()> {
        self.left(result)?;
        let is_joined = result.0 == NOTHING || self.has_right_part(result)?;
        self.put_if(!is_joined, " ")
    }

    /// What follows a function's name, given its return type, parameters and qualifiers.
    fn signature(&mut self, signature: &[Id], scope: Scope) -> Option<()> {
        self.form("(%)", &signature[1..], scope)?;
        (signature[2..].iter()).try_for_each(|&qualifier| self.whole((qualifier, scope)))?;
        self.right((signature[0], scope))
    }

    fn form(&mut self, form: &str, children: &[Id], scope: Scope) -> Option<()> {
        let mut children = children.iter();
        for part in form.split_inclusive(['%', '@']) {
            let text = part.trim_end_matches(['%', '@']);
            self.put(text)?;
            if text.len() < part.len() {
                let child = *children.next()?;
                let is_atom = matches!(
                    self.tree.get(child).0,
                    Kind::Name(_) | Kind::Nested | Kind::Atom(_)
                );
                let needs_parentheses = part.ends_with('@') && !is_atom;
                self.put_if(needs_parentheses, "(")?;
                self.whole((child, scope))?;
                self.put_if(needs_parentheses, ")")?;
            }
        }
        Some(())
    }

    /// An empty pack gets no comma if it comes last.
    fn list(&mut self, items: &[Id], scope: Scope) -> Option<()> {
        let mut end = self.out.text.len();
        for (index, &item) in items.iter().enumerate() {
            self.put_if(index > 0, ", ")?;
            let start = self.out.text.len();
            self.whole((item, scope))?;
            if self.out.text.len() > start {
                end = self.out.text.len();
            }
        }
        self.out.text.truncate(end);
        Some(())
    }

    fn lambda(&mut self, children: &[Id], scope: Scope) -> Option<()> {
        let declarations = self.tree.get(children[0]).1;
        let outer = self.lambda.replace(declarations);
        self.put("{lambda")?;
        for (index, &declaration) in declarations.iter().enumerate() {
            self.form(
                if index == 0 { "<% " } else { ", % " },
                &[declaration],
                scope,
            )?;
            self.lambda_parameter(index)?;
        }
        self.put_if(!declarations.is_empty(), ">")?;
        self.form("(%)#%}", &children[1..], scope)?;
        self.lambda = outer;
        Some(())
    }

    fn lambda_parameter(&mut self, index: usize) -> Option<()> {
        match self.lambda?.get(index).map(|&id| self.tree.get(id).0) {
            Some(Kind::Declaration(prefix)) => self.put(&format!("{prefix}{index}")),
            _ => self.put(&format!("auto:{}", index + 1)),
        }
    }

    /// The length of the first pack in `pattern`, if it has one.
    fn pack_length(&mut self, (id, scope): Scoped) -> Option<Option<usize>> {
        self.within(id, |printer| match printer.tree.get(id) {
            (Kind::Expansion | Kind::Lambda, _) => Some(None),
            (&Kind::Parameter(index), _) => {
                let argument = printer
                    .argument(index, scope)
                    .filter(|_| printer.lambda.is_none());
                let argument = argument.map(|(id, _)| printer.tree.get(id));
                Some(argument.and_then(|(kind, pack)| (*kind == Kind::List).then_some(pack.len())))
            }
            (_, children) => {
                let mut lengths = children.iter().map(|&id| printer.pack_length((id, scope)));
                lengths
                    .find(|length| *length != Some(None))
                    .unwrap_or(Some(None))
            }
        })
    }

    fn expand(&mut self, pattern: Scoped) -> Option<()> {
        let Some(length) = self.pack_length(pattern)? else {
            return self.form("@...", &[pattern.0], pattern.1);
        };
        let outer = self.pack_index;
        for index in 0..length {
            self.put_if(index > 0, ", ")?;
            self.pack_index = Some(index);
            self.whole(pattern)?;
        }
        self.pack_index = outer;
        Some(())
    }

    /// The value of `sizeof...`, for a pack or for a list that may have packs in it.
    fn size(&mut self, (id, scope): Scoped) -> Option<usize> {
        let (Kind::List, items) = self.tree.get(id) else {
            return Some(self.pack_length((id, scope))?.unwrap_or(0));
        };
        let size = |&item| match self.tree.get(item) {
            (Kind::Expansion, &[pattern]) => Some(self.pack_length((pattern, scope))?.unwrap_or(0)),
            _ => self.step().and(Some(1)),
        };
        items.iter().map(size).sum()
    }
}
