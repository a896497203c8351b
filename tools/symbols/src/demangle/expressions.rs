// SPDX-License-Identifier: MIT OR GPL-2.0

//! The grammar of the expressions in template arguments and in `decltype`.

use super::parser::{Parser, Rule};
use super::tree::{Id, Kind, NOTHING};

#[rustfmt::skip]
const UNARY: [(&str, &str); 17] = [
    ("ps", "+"), ("ng", "-"), ("ad", "&"), ("de", "*"), ("co", "~"), ("nt", "!"),
    ("pp", "++"), ("mm", "--"), ("aw", "co_await "), ("tw", "throw "),
    ("sz", "sizeof "), ("az", "alignof "), ("te", "typeid "),
    ("nw", "new"), ("na", "new[]"), ("dl", "delete "), ("da", "delete[] "),
];

#[rustfmt::skip]
const BINARY: [(&str, &str); 37] = [
    ("pl", "+"), ("mi", "-"), ("ml", "*"), ("dv", "/"), ("rm", "%"),
    ("an", "&"), ("or", "|"), ("eo", "^"), ("ls", "<<"), ("rs", ">>"),
    ("pL", "+="), ("mI", "-="), ("mL", "*="), ("dV", "/="), ("rM", "%="),
    ("aN", "&="), ("oR", "|="), ("eO", "^="), ("lS", "<<="), ("rS", ">>="),
    ("eq", "=="), ("ne", "!="), ("lt", "<"), ("gt", ">"), ("le", "<="), ("ge", ">="), ("ss", "<=>"),
    ("aa", "&&"), ("oo", "||"), ("aS", "="), ("cm", ","),
    ("dt", "."), ("pt", "->"), ("ds", ".*"), ("pm", "->*"), ("cl", "()"), ("ix", "[]"),
];

/// The types whose literals need no cast.
const SUFFIXES: [(&str, &str); 6] = [
    ("i", "%%"),
    ("j", "%%u"),
    ("l", "%%l"),
    ("m", "%%ul"),
    ("x", "%%ll"),
    ("y", "%%ull"),
];

/// The sign of the operator with `code`, and whether it is unary.
pub(super) fn operator(code: &str) -> Option<(&'static str, bool)> {
    let find = |table: &[(&str, &'static str)]| Some(table.iter().find(|e| e.0 == code)?.1);
    let unary = find(&UNARY).map(|sign| (sign, true));
    unary.or_else(|| Some((find(&BINARY)?, false)))
}

impl<'a> Parser<'a> {
    pub fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| match (parser.peek(0), parser.peek(1)) {
            (b'L', _) => parser.literal(),
            (b'T', _) => {
                let parameter = parser.template_parameter()?;
                parser.with_arguments(parameter)
            }
            (b'0'..=b'9', _) | (b'o' | b'd', b'n') => parser.unresolved_name(None),
            (b'f', b'p') => parser.function_parameter(),
            (b'f', b'L') if parser.peek(2).is_ascii_digit() => parser.function_parameter(),
            _ => parser.operation(),
        })
    }

    /// An expression and the `E` after it.
    pub fn closed_expression(&mut self) -> Option<Id> {
        self.expression().filter(|_| self.eat("E"))
    }

    fn expressions(&mut self) -> Option<Id> {
        self.list("E", Self::expression)
    }

    fn operation(&mut self) -> Option<Id> {
        let (ty, value): (Rule<'a>, Rule<'a>) = (Self::ty, Self::expression);
        let arguments: Rule<'a> = |parser| parser.list("E", Self::argument);
        let regular: [(&str, (&str, &[Rule<'a>])); 20] = [
            ("cl", ("@(%)", &[Self::callee, Self::expressions])),
            ("cv", ("(%)@", &[ty, Self::cast_operand])),
            ("sc", ("static_cast<%>(%)", &[ty, value])),
            ("dc", ("dynamic_cast<%>(%)", &[ty, value])),
            ("cc", ("const_cast<%>(%)", &[ty, value])),
            ("rc", ("reinterpret_cast<%>(%)", &[ty, value])),
            ("st", ("sizeof (%)", &[ty])),
            ("at", ("alignof (%)", &[ty])),
            ("ti", ("typeid (%)", &[ty])),
            ("nx", ("noexcept(%)", &[value])),
            ("gs", ("::%", &[value])),
            ("tr", ("throw", &[])),
            ("ad", ("&@", &[Self::addressed])),
            ("ix", ("@[%]", &[value, value])),
            ("qu", ("@?@ : @", &[value, value, value])),
            // The parentheses keep it from closing a list of template arguments.
            ("gt", ("(@>@)", &[value, value])),
            ("di", (".%=@", &[value, value])),
            ("dx", ("[%]=@", &[value, value])),
            ("dX", ("[% ... %]=@", &[value, value, value])),
            ("u", ("%(%)", &[Self::identifier, arguments])),
        ];
        if let Some((form, rules)) = self.choose(&regular) {
            return self.form(form, rules);
        }
        let (kind, children) = match self.take(2)? {
            "sr" => return self.scoped_name(),
            "nw" | "na" => return self.new_expression(),
            code @ ("rq" | "rQ") => return self.requirements(code == "rQ"),
            "sp" => (Kind::Expansion, vec![self.expression()?]),
            "sZ" => (Kind::PackSize, vec![self.expression()?]),
            "sP" => (Kind::PackSize, vec![arguments(self)?]),
            "il" => (Kind::Atom("{%}"), vec![self.expressions()?]),
            "tl" => (Kind::Atom("%{%}"), vec![self.ty()?, self.expressions()?]),
            code @ ("fl" | "fr" | "fL" | "fR") => (Kind::Fold, vec![self.fold(code)?]),
            code => {
                let (sign, is_unary) = operator(code)?;
                let is_postfix = matches!(code, "pp" | "mm") && !self.eat("_");
                let (sign, first) = (self.word(sign), self.expression()?);
                match is_unary {
                    true if is_postfix => (Kind::Form("@%"), vec![first, sign]),
                    true => (Kind::Form("%@"), vec![sign, first]),
                    false => (Kind::Form("@%@"), vec![first, sign, self.expression()?]),
                }
            }
        };
        self.add(kind, children)
    }

    /// A function that is called is printed without its type.
    fn callee(&mut self) -> Option<Id> {
        let callee = self.expression()?;
        Some(match self.tree.get(callee) {
            (Kind::Function, children) => children[0],
            _ => callee,
        })
    }

    /// So is a member function whose address is taken, unless it has qualifiers.
    fn addressed(&mut self) -> Option<Id> {
        let operand = self.expression()?;
        Some(match self.tree.get(operand) {
            (Kind::Function, &[name, _, _]) if *self.tree.get(name).0 == Kind::Nested => name,
            _ => operand,
        })
    }

    fn cast_operand(&mut self) -> Option<Id> {
        match self.eat("_") {
            true => self.expressions(),
            false => self.expression(),
        }
    }

    fn fold(&mut self, code: &str) -> Option<Id> {
        let (sign, _) = operator(self.take(2)?)?;
        let (sign, first) = (self.word(sign), self.expression()?);
        let (form, children) = match code {
            "fl" => ("(...%@)", vec![sign, first]),
            "fr" => ("(@%...)", vec![first, sign]),
            _ => ("(@%...%@)", vec![first, sign, sign, self.expression()?]),
        };
        self.add(Kind::Form(form), children)
    }

    fn new_expression(&mut self) -> Option<Id> {
        let placement = match self.eat("_") {
            true => NOTHING,
            false => self.form("(%) ", &[|parser| parser.list("_", Self::expression)])?,
        };
        let made = self.ty()?;
        let initialiser = if self.eat("E") {
            NOTHING
        } else if self.eat("pi") {
            self.form("(%)", &[Self::expressions])?
        } else {
            self.expression()?
        };
        self.add(Kind::Form("new %%%"), [placement, made, initialiser])
    }

    /// A `requires` expression, whose body is not printed.
    fn requirements(&mut self, has_parameters: bool) -> Option<Id> {
        if has_parameters {
            self.list("_", Self::ty)?;
        }
        self.list("E", |parser| match parser.take(1)? {
            "T" => parser.ty(),
            "Q" => parser.expression(),
            "X" => {
                parser.expression()?;
                parser.eat("N");
                if parser.eat("R") {
                    parser.name()
                } else {
                    Some(NOTHING)
                }
            }
            _ => None,
        })?;
        Some(self.word("requires {...}"))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.eat("fpT") {
            return Some(self.text("this"));
        }
        if self.take(2)? == "fL" {
            self.number()?;
            self.expect("p")?;
        }
        self.qualifiers()?;
        let number = self.ordinal()?;
        self.add(Kind::Atom("{parm#%}"), [number])
    }

    fn scoped_name(&mut self) -> Option<Id> {
        let scope = match self.peek(0).is_ascii_digit() && !self.has_old_scopes {
            true => self.path(false)?,
            false => self.ty()?,
        };
        self.unresolved_name(Some(scope))
    }

    fn unresolved_name(&mut self, scope: Option<Id>) -> Option<Id> {
        if self.eat("dn") {
            let is_name = self.peek(0).is_ascii_digit();
            let class: Rule<'a> = if is_name { Self::expression } else { Self::ty };
            let name = self.form("~%", &[class])?;
            return scope.map_or(Some(name), |scope| self.add(Kind::Nested, [scope, name]));
        }
        let name = self.name_in(scope)?;
        self.with_arguments(name)
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        if self.eat("_Z") || self.eat("Z") {
            return self.inner_encoding().filter(|_| self.eat("E"));
        }
        let words = [
            ("b0E", "false"),
            ("b1E", "true"),
            ("DnE", "decltype(nullptr)"),
        ];
        if let Some(word) = self.choose(&words) {
            return Some(self.word(word));
        }
        let (form, mut children) = match self.choose(&SUFFIXES) {
            Some(form) => (form, Vec::new()),
            // A floating-point number is given by its bits.
            None if b"fdeg".contains(&self.peek(0)) => ("(%)%[%]", vec![self.ty()?]),
            None => ("(%)%%", vec![self.ty()?]),
        };
        let sign = if self.eat("n") { "-" } else { "" };
        let digits = self.take_while(|&c| c != b'E')?;
        self.expect("E")?;
        children.extend([self.word(sign), self.text(digits)]);
        self.add(Kind::Form(form), children)
    }
}
