// SPDX-License-Identifier: MIT OR GPL-2.0

//! The grammar of names.

use super::expressions::operator;
use super::parser::{Parser, Rule};
use super::tree::{Id, Kind, Tree, NOTHING};

/// What each abbreviation stands for, and the name of its constructors.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, (&str, &str)); 6] = [
    ("Sa", ("std::allocator", "allocator")),
    ("Sb", ("std::basic_string", "basic_string")),
    ("Ss", ("std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "basic_string")),
    ("Si", ("std::basic_istream<char, std::char_traits<char> >", "basic_istream")),
    ("So", ("std::basic_ostream<char, std::char_traits<char> >", "basic_ostream")),
    ("Sd", ("std::basic_iostream<char, std::char_traits<char> >", "basic_iostream")),
];

impl<'a> Parser<'a> {
    /// All that follows `_Z`.
    pub fn symbol(mut self) -> Option<(Tree<'a>, Id)> {
        let mut root = self.encoding()?;
        // The compiler marks its copies of a function with suffixes such as `.constprop.0`.
        while self.peek(0) == b'.' {
            let start = self.rest;
            self.take(1)?;
            let word = self.take_while(|&c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            word.filter(|word| !word.is_empty())?;
            while self.peek(1).is_ascii_digit() && self.eat(".") {
                self.take_while(u8::is_ascii_digit)?;
            }
            let suffix = self.text(&start[..start.len() - self.rest.len()]);
            root = self.add(Kind::Form("% [clone %]"), [root, suffix])?;
        }
        self.rest.is_empty().then_some((self.tree, root))
    }

    /// A function with its parameters, a variable, or something that the compiler made for either.
    pub fn encoding(&mut self) -> Option<Id> {
        if matches!(self.peek(0), b'T' | b'G') {
            return self.special_name();
        }
        let (name, qualifiers) = self.name_and_qualifiers()?;
        if matches!(self.peek(0), 0 | b'E' | b'.') {
            return Some(name);
        }
        let result = match self.tree.template_of(name) {
            Some((template, _)) if self.has_return_type(template) => self.ty()?,
            _ => NOTHING,
        };
        let parameters = self.parameters()?;
        self.constraint()?;
        self.add(
            Kind::Function,
            [vec![name, result, parameters], qualifiers].concat(),
        )
    }

    fn has_return_type(&self, name: Id) -> bool {
        match self.tree.get(name) {
            (Kind::Nested, &[_, last]) => self.has_return_type(last),
            (kind, _) => !matches!(kind, Kind::Structor(_) | Kind::Conversion),
        }
    }

    fn special_name(&mut self) -> Option<Id> {
        let simple: [(&str, (&str, Rule<'a>)); 11] = [
            ("TV", ("vtable for %", Self::ty)),
            ("TT", ("VTT for %", Self::ty)),
            ("TI", ("typeinfo for %", Self::ty)),
            ("TS", ("typeinfo name for %", Self::ty)),
            ("TH", ("TLS init function for %", Self::name)),
            ("TW", ("TLS wrapper function for %", Self::name)),
            ("TA", ("template parameter object for %", Self::argument)),
            ("GV", ("guard variable for %", Self::name)),
            ("GA", ("hidden alias for %", Self::inner_encoding)),
            ("GTt", ("transaction clone for %", Self::inner_encoding)),
            ("GTn", ("non-transaction clone for %", Self::inner_encoding)),
        ];
        if let Some((form, rule)) = self.choose(&simple) {
            return self.form(form, &[rule]);
        }
        if self.eat("TC") {
            let (derived, _, base) = (self.ty()?, self.index(10)?, self.ty()?);
            return self.add(
                Kind::Form("construction vtable for %-in-%"),
                [base, derived],
            );
        }
        if self.eat("GR") {
            let (name, number) = (self.name()?, self.index(36).unwrap_or(0));
            let number = self.text(number.to_string());
            return self.add(Kind::Form("reference temporary #% for %"), [number, name]);
        }
        let (form, offsets) = match (self.take(1)?, self.peek(0)) {
            ("T", b'h') => ("non-virtual thunk to %", 1),
            ("T", b'v') => ("virtual thunk to %", 1),
            ("T", _) if self.eat("c") => ("covariant return thunk to %", 2),
            _ => return None,
        };
        for _ in 0..offsets {
            for _ in 0..self.choose(&[("h", 1), ("v", 2)])? {
                self.eat("n");
                self.index(10)?;
            }
        }
        self.form(form, &[Self::inner_encoding])
    }

    /// An encoding within another. A local function is then printed without its return type.
    pub fn inner_encoding(&mut self) -> Option<Id> {
        let is_local = self.peek(0) == b'Z';
        let encoding = self.nested(Self::encoding)?;
        Some(if is_local {
            self.without_return_type(encoding)
        } else {
            encoding
        })
    }

    fn without_return_type(&mut self, encoding: Id) -> Id {
        let (Kind::Function, children) = self.tree.get(encoding) else {
            return encoding;
        };
        let children = [&[children[0], NOTHING], &children[2..]].concat();
        self.tree.add(Kind::Function, children)
    }

    pub fn name(&mut self) -> Option<Id> {
        Some(self.name_and_qualifiers()?.0)
    }

    /// The qualifiers are those of a member function, such as `const` and `&&`.
    fn name_and_qualifiers(&mut self) -> Option<(Id, Vec<Id>)> {
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        if self.eat("N") {
            // `H` marks an explicit `this`, which is among the parameters.
            self.eat("H");
            let mut qualifiers = self.qualifiers()?;
            let reference = self.choose(&[("R", " &"), ("O", " &&")]);
            qualifiers.extend(reference.map(|word| self.word(word)));
            return Some((self.path(true)?, qualifiers));
        }
        let is_new = self.peek(0) != b'S' || self.peek(1) == b't';
        let name = if is_new {
            let scope = self.eat("St").then(|| self.text("std"));
            self.name_in(scope)?
        } else {
            self.substitution()?
        };
        if is_new && self.peek(0) == b'I' {
            self.remember(name);
        }
        Some((self.with_arguments(name)?, Vec::new()))
    }

    fn local_name(&mut self) -> Option<(Id, Vec<Id>)> {
        let function = self.encoding()?;
        let mut scope = self.without_return_type(function);
        self.expect("E")?;
        if self.eat("d") {
            let number = self.ordinal()?;
            scope = self.add(Kind::Form("%::{default arg#%}"), [scope, number])?;
        }
        let (name, qualifiers) = match self.peek(0) == b's' && self.eat("s") {
            true => (self.text("string literal"), Vec::new()),
            false => self.name_and_qualifiers()?,
        };
        self.discriminator();
        Some((self.add(Kind::Local, [scope, name])?, qualifiers))
    }

    /// Skips the number that tells apart local things of one name.
    fn discriminator(&mut self) {
        if self.peek(1) == b'_' && self.eat("__") {
            self.index(10);
        } else if self.peek(1).is_ascii_digit() && self.eat("_") {
            self.number();
        }
    }

    /// The parts of a qualified name, up to and including its `E`.
    pub fn path(&mut self, remembers_scopes: bool) -> Option<Id> {
        let mut path = None;
        loop {
            // This follows a member whose initialiser has the lambda that comes next.
            self.eat("M");
            let id = match (self.peek(0), self.peek(1), path) {
                (b'S', b't', None) => {
                    path = self.eat("St").then(|| self.text("std"));
                    continue;
                }
                (b'S', _, None) => {
                    path = Some(self.substitution()?);
                    continue;
                }
                (b'T', _, None) => self.template_parameter()?,
                (b'D', b't' | b'T', None) => self.ty()?,
                (b'I', _, Some(template)) => self.with_arguments(template)?,
                _ => self.name_in(path)?,
            };
            if self.eat("E") {
                return Some(id);
            }
            path = Some(if remembers_scopes {
                self.remember(id)
            } else {
                id
            });
        }
    }

    /// One part of a name.
    pub fn name_in(&mut self, scope: Option<Id>) -> Option<Id> {
        // These mark internal linkage, and a friend that is defined in its class.
        self.choose(&[("L", ()), ("F", ())]);
        let mut name = match (self.peek(0), self.peek(1)) {
            (b'0'..=b'9', _) => self.identifier()?,
            (b'D', b'C') => {
                self.take(2)?;
                self.form("[%]", &[|parser| parser.list("E", Self::identifier)])?
            }
            (b'C' | b'D', _) => self.structor()?,
            (b'U', _) => self.unnamed_type()?,
            _ => self.operator_name()?,
        };
        let class_name = self.class_name;
        while self.eat("B") {
            let tag = self.identifier()?;
            name = self.add(Kind::Form("%[abi:%]"), [name, tag])?;
        }
        self.class_name = class_name;
        scope.map_or(Some(name), |scope| self.add(Kind::Nested, [scope, name]))
    }

    fn structor(&mut self) -> Option<Id> {
        let is_inherited = self.peek(1) == b'I';
        let prefix = self.choose(&[("CI", ""), ("C", ""), ("D", "~")])?;
        self.take(1).filter(|variant| "012345".contains(variant))?;
        if is_inherited {
            self.ty()?;
        }
        let mut class_name = self.class_name?;
        while self.eat("B") {
            let tag = self.identifier()?;
            class_name = self.add(Kind::Form("%[abi:%]"), [class_name, tag])?;
        }
        self.add(Kind::Structor(prefix), [class_name])
    }

    fn unnamed_type(&mut self) -> Option<Id> {
        if self.eat("Ut") {
            let name = self.form("{unnamed type#%}", &[Self::ordinal])?;
            return Some(self.remember(name));
        }
        self.expect("Ul")?;
        let mut declarations = Vec::new();
        while self.is_at_declaration() {
            declarations.push(self.declaration()?);
        }
        let declarations = self.add(Kind::List, declarations)?;
        self.constraint()?;
        let parameters = self.parameters()?;
        self.constraint()?;
        self.expect("E")?;
        let number = self.ordinal()?;
        self.add(Kind::Lambda, [declarations, parameters, number])
    }

    fn operator_name(&mut self) -> Option<Id> {
        self.eat("on");
        if self.eat("cv") {
            let outer = std::mem::replace(&mut self.in_conversion, true);
            let target = self.ty()?;
            self.in_conversion = outer;
            return self.add(Kind::Conversion, [target]);
        }
        if self.eat("li") {
            return self.form("operator\"\" %", &[Self::identifier]);
        }
        let (sign, _) = operator(self.take(2)?)?;
        let is_keyword = sign.starts_with(char::is_alphabetic);
        let sign = self.word(sign.trim_end());
        self.add(
            Kind::Form(if is_keyword {
                "operator %"
            } else {
                "operator%"
            }),
            [sign],
        )
    }

    /// A reference to an earlier part of the name, or to a well-known class.
    pub fn substitution(&mut self) -> Option<Id> {
        if let Some((class, constructor)) = self.choose(&ABBREVIATIONS) {
            self.class_name = Some(self.text(constructor));
            return Some(self.word(class));
        }
        self.expect("S")?;
        let index = self.index(36)?;
        self.substitutions.get(index).copied()
    }
}
