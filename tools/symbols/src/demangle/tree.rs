// SPDX-License-Identifier: MIT OR GPL-2.0

//! A parsed C++ name. Its nodes can be shared, since a mangled name can refer to its own parts.

use std::borrow::Cow;

/// How deep the parser and the printer may recurse.
pub(super) const MAX_DEPTH: usize = 256;

pub(super) type Id = usize;

/// In the comments, brackets list a node's children.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind<'a> {
    Name(Cow<'a, str>),
    /// Text that is no identifier, such as a built-in type or an operator.
    Word(&'static str),
    /// Text in which each `%` stands for the next child. So does `@`, but for an operand, which
    /// gets parentheses unless it is a name or the like.
    Form(&'static str),
    /// A form that needs no parentheses as an operand.
    Atom(&'static str),
    /// Its children, with commas between them.
    List,
    /// [scope, name]
    Nested,
    /// [function, name]
    Local,
    /// A constructor or destructor, with what goes before its [class name].
    Structor(&'static str),
    /// `operator` [type]
    Conversion,
    /// [name, list of arguments]
    Template,
    /// The template parameter with this index.
    Parameter(usize),
    /// The declaration of a lambda's template parameter, with the prefix for its name: [its kind]
    Declaration(&'static str),
    /// [list of declarations, list of parameters, number]
    Lambda,
    /// [pattern] for each member of the pack in it.
    Expansion,
    /// `sizeof...` [pack]
    PackSize,
    /// [form], in which a pack is not expanded.
    Fold,
    /// [type] followed by `*`, `&` or `&&`.
    Pointer(&'static str),
    /// [type, class]
    MemberPointer,
    /// [type, qualifier]
    Qualified,
    /// [type of an element, length]
    Array,
    /// [return type, list of parameters, qualifiers...]
    FunctionType,
    /// [name, return type, list of parameters, qualifiers...]
    Function,
}

pub(super) struct Node<'a> {
    pub kind: Kind<'a>,
    pub children: Vec<Id>,
}

/// The node that prints as nothing, such as the return type that a name leaves out.
pub(super) const NOTHING: Id = 0;

pub(super) struct Tree<'a>(Vec<Node<'a>>);

impl<'a> Tree<'a> {
    pub fn new() -> Self {
        let mut tree = Self(Vec::new());
        tree.add(Kind::Word(""), []);
        tree
    }

    pub fn add(&mut self, kind: Kind<'a>, children: impl Into<Vec<Id>>) -> Id {
        let children = children.into();
        self.0.push(Node { kind, children });
        self.0.len() - 1
    }

    pub fn get(&self, id: Id) -> (&Kind<'a>, &[Id]) {
        (&self.0[id].kind, &self.0[id].children)
    }

    /// The template's name and list of arguments, if the function called `name` is an instance.
    pub fn template_of(&self, name: Id) -> Option<(Id, Id)> {
        match self.get(name) {
            (Kind::Local, &[_, inner]) => self.template_of(inner),
            (Kind::Template, &[name, arguments]) => Some((name, arguments)),
            _ => None,
        }
    }
}
