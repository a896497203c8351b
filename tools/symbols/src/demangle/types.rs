// SPDX-License-Identifier: MIT OR GPL-2.0

//! The grammar of types and of template arguments.

use super::parser::Parser;
use super::tree::{Id, Kind, NOTHING};

#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 37] = [
    ("v", "void"), ("b", "bool"), ("z", "..."), ("w", "wchar_t"),
    ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"),
    ("l", "long"), ("m", "unsigned long"), ("x", "long long"), ("y", "unsigned long long"),
    ("n", "__int128"), ("o", "unsigned __int128"),
    ("f", "float"), ("d", "double"), ("e", "long double"), ("g", "__float128"),
    ("Du", "char8_t"), ("Ds", "char16_t"), ("Di", "char32_t"),
    ("Da", "auto"), ("Dc", "decltype(auto)"), ("Dn", "decltype(nullptr)"),
    ("Df", "decimal32"), ("Dd", "decimal64"), ("De", "decimal128"), ("Dh", "half"),
    ("DF16b", "std::bfloat16_t"), ("DF16_", "_Float16"), ("DF32_", "_Float32"),
    ("DF64_", "_Float64"), ("DF128_", "_Float128"), ("DF64x", "_Float64x"),
];

const QUALIFIERS: [(&str, &str); 5] = [
    ("r", " restrict"),
    ("V", " volatile"),
    ("K", " const"),
    ("Do", " noexcept"),
    ("Dx", " transaction_safe"),
];

impl Parser<'_> {
    pub fn ty(&mut self) -> Option<Id> {
        if matches!(self.peek(0), b'a'..=b'z' | b'D') {
            if let Some(name) = self.choose(&BUILT_IN) {
                return Some(self.word(name));
            }
        }
        let id = if self.peek(0) == b'S' && self.peek(1) != b't' {
            let known = self.substitution()?;
            if self.peek(0) != b'I' {
                return Some(known);
            }
            self.with_arguments(known)?
        } else {
            self.nested(Self::new_type)?
        };
        Some(self.remember(id))
    }

    fn new_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers()?;
        if self.eat("F") {
            return self.function_type(qualifiers);
        }
        if !qualifiers.is_empty() {
            let inner = self.ty()?;
            let qualify = |inner, qualifier| self.add(Kind::Qualified, [inner, qualifier]);
            return qualifiers.into_iter().try_fold(inner, qualify);
        }
        if let Some(sign) = self.choose(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            let target = self.ty()?;
            return self.add(Kind::Pointer(sign), [target]);
        }
        if matches!(self.peek(0), b'0'..=b'9' | b'N' | b'Z' | b'S' | b'L') {
            return self.name();
        }
        if self.peek(0) == b'T' {
            let parameter = self.template_parameter()?;
            if self.peek(0) != b'I' || self.in_conversion {
                return Some(parameter);
            }
            self.remember(parameter);
            return self.with_arguments(parameter);
        }
        match self.take(if self.peek(0) == b'D' { 2 } else { 1 })? {
            "A" => {
                let (length, element) = (self.dimension()?, self.ty()?);
                self.add(Kind::Array, [element, length])
            }
            "M" => {
                let (class, member) = (self.ty()?, self.ty()?);
                self.add(Kind::MemberPointer, [member, class])
            }
            "C" => self.form("% _Complex", &[Self::ty]),
            "G" => self.form("% _Imaginary", &[Self::ty]),
            "U" => {
                let (qualifier, inner) = (self.form(" %", &[Self::vendor_name])?, self.ty()?);
                self.add(Kind::Qualified, [inner, qualifier])
            }
            "u" => self.vendor_name(),
            "Dp" => {
                let pattern = self.ty()?;
                self.add(Kind::Expansion, [pattern])
            }
            "Dt" | "DT" => self.form("decltype (%)", &[Self::closed_expression]),
            "Dv" => {
                self.eat("_");
                let (length, element) = (self.dimension()?, self.ty()?);
                self.add(Kind::Form("% __vector(%)"), [element, length])
            }
            "DB" => self.form("_BitInt(%)", &[Self::dimension]),
            "DU" => self.form("unsigned _BitInt(%)", &[Self::dimension]),
            "Dk" => self.form("% auto", &[Self::name]),
            "DK" => self.form("% decltype(auto)", &[Self::name]),
            _ => None,
        }
    }

    fn vendor_name(&mut self) -> Option<Id> {
        let name = self.identifier()?;
        self.with_arguments(name)
    }

    fn dimension(&mut self) -> Option<Id> {
        let length = match self.take_while(u8::is_ascii_digit)? {
            "" if self.peek(0) == b'_' => NOTHING,
            "" => self.expression()?,
            digits => self.text(digits),
        };
        self.expect("_").and(Some(length))
    }

    /// In the order in which they are printed, each with a space before it.
    pub fn qualifiers(&mut self) -> Option<Vec<Id>> {
        let mut qualifiers = Vec::new();
        loop {
            qualifiers.push(if let Some(word) = self.choose(&QUALIFIERS) {
                self.word(word)
            } else if self.eat("DO") {
                self.form(" noexcept(%)", &[Self::closed_expression])?
            } else if self.eat("Dw") {
                self.form(" throw(%)", &[|parser| parser.list("E", Self::ty)])?
            } else {
                qualifiers.reverse();
                return Some(qualifiers);
            });
        }
    }

    fn function_type(&mut self, qualifiers: Vec<Id>) -> Option<Id> {
        // `Y` stands for `extern "C"`.
        self.eat("Y");
        let mut children = [vec![self.ty()?, self.parameters()?], qualifiers].concat();
        let reference = self.choose(&[("E", ""), ("RE", " &"), ("OE", " &&")])?;
        children.push(self.word(reference));
        self.add(Kind::FunctionType, children)
    }

    pub fn parameters(&mut self) -> Option<Id> {
        let mut types = Vec::new();
        while !matches!(
            (self.peek(0), self.peek(1)),
            (0 | b'E' | b'.' | b'Q', _) | (b'R' | b'O', b'E')
        ) {
            types.push(self.ty()?);
        }
        if types.len() == 1 && *self.tree.get(types[0]).0 == Kind::Word("void") {
            return self.add(Kind::List, []);
        }
        types.first()?;
        self.add(Kind::List, types)
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        // Only constraints and the like have the level of their template, and they are not printed.
        if self.eat("TL") {
            self.index(10)?;
            self.index(10)?;
            return Some(self.word("auto"));
        }
        self.expect("T")?;
        let index = self.index(10)?;
        self.add(Kind::Parameter(index), [])
    }

    /// `name`, with the template arguments that follow it if there are any.
    pub fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = (self.class_name, std::mem::take(&mut self.in_conversion));
        let arguments = self.list("E", |parser| {
            let argument = parser.argument()?;
            parser.constraint().and(Some(argument))
        })?;
        (self.class_name, self.in_conversion) = outer;
        self.add(Kind::Template, [name, arguments])
    }

    pub fn argument(&mut self) -> Option<Id> {
        if self.is_at_declaration() {
            self.declaration()?;
        }
        if self.eat("X") {
            self.closed_expression()
        } else if self.peek(0) == b'L' {
            self.expression()
        } else if self.eat("J") || self.eat("I") {
            self.list("E", Self::argument)
        } else {
            self.ty()
        }
    }

    pub fn is_at_declaration(&self) -> bool {
        self.peek(0) == b'T' && b"yknpt".contains(&self.peek(1))
    }

    /// The declaration of a template parameter.
    pub fn declaration(&mut self) -> Option<Id> {
        let (prefix, kind) = match self.take(2)? {
            "Ty" => ("$T", self.word("typename")),
            "Tk" => ("$T", self.name()?),
            "Tn" => ("$N", self.ty()?),
            "Tt" => {
                let inner = self.list("E", Self::declaration)?;
                ("$TT", self.add(Kind::Form("template<%> class"), [inner])?)
            }
            "Tp" => {
                let element = self.nested(Self::declaration)?;
                let &Kind::Declaration(prefix) = self.tree.get(element).0 else {
                    return None;
                };
                (prefix, self.add(Kind::Form("%..."), [element])?)
            }
            _ => return None,
        };
        self.add(Kind::Declaration(prefix), [kind])
    }

    /// Skips a `requires` clause, if one comes next.
    pub fn constraint(&mut self) -> Option<()> {
        if self.eat("Q") {
            self.expression()?;
        }
        Some(())
    }
}
