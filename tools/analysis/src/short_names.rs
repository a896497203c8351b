// SPDX-License-Identifier: MIT OR GPL-2.0

//! Short forms of C++ and Rust names: those that a table shows, and those that people type.

/// What stands for the arguments that were left out.
const LEFT_OUT: &str = "..";

/// Longer lists of template arguments, and of parameters, are left out of a short name.
const ARGUMENT_BYTES: usize = 20;
const PARAMETER_BYTES: usize = 32;

/// Spellings that only a compiler uses, and the usual ones.
const USUAL: [(&str, &str); 5] = [
    ("std::__cxx11::", "std::"),
    ("std::__1::", "std::"),
    ("[abi:cxx11]", ""),
    (
        "std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
        "std::string",
    ),
    (
        "std::basic_string<char, std::char_traits<char>, std::allocator<char>>",
        "std::string",
    ),
];

/// What compilers append to the name of a part or a specialised copy of a function.
const CLONES: [&str; 7] = [
    " [clone .",
    ".cold",
    ".constprop.",
    ".isra.",
    ".llvm.",
    ".lto_priv.",
    ".part.",
];

const ANONYMOUS: &str = "(anonymous namespace)";

#[derive(Clone, Copy)]
enum Piece<'a> {
    Text(&'a str),
    /// What stands between `<` and `>`.
    Arguments(&'a str),
    /// What stands between `(` and `)`.
    Parameters(&'a str),
    /// The same, where the brackets are a part of a path: Rust's `<T as Trait>` or Go's `(*T)`.
    Scope(char, &'a str),
}

/// The name of the function that `function` is a part or a copy of, or else its own.
pub(crate) fn plain_name(function: &str) -> &str {
    let ends_word = |at: usize| !function[at..].starts_with(char::is_alphabetic);
    let find = |suffix: &&str| {
        let mut starts = function.match_indices(suffix).map(|(at, _)| at);
        starts.find(|&at| at > 0 && (suffix.ends_with('.') || ends_word(at + suffix.len())))
    };
    let end = CLONES.iter().filter_map(find).min();
    &function[..end.unwrap_or(function.len())]
}

/// The length of the `operator<<` or the like that `text` starts with, or else 0.
fn operator_length(text: &[u8]) -> usize {
    let Some(rest) = text.strip_prefix(b"operator") else {
        return 0;
    };
    let signs = ["()", "<=>", "<<", ">>", "->", "<", ">", " "];
    let sign = signs.iter().find(|sign| rest.starts_with(sign.as_bytes()));
    sign.map_or(0, |sign| "operator".len() + sign.len())
}

/// Splits a name at its outermost brackets. From one that is never closed on, all is text.
fn pieces(name: &str) -> Vec<Piece<'_>> {
    let bytes = name.as_bytes();
    let (mut pieces, mut open) = (Vec::new(), Vec::new());
    let (mut done, mut start, mut at) = (0, 0, 0);
    while at < bytes.len() {
        let rest = &bytes[at..];
        let mut step = operator_length(rest).max(1);
        match (rest[0], open.last()) {
            _ if rest.starts_with(ANONYMOUS.as_bytes()) => step = ANONYMOUS.len(),
            _ if rest.starts_with(b"->") => step = 2,
            // Within parentheses, `<` and `>` may be comparisons.
            (b'(', _) | (b'<', None | Some(b'<')) => {
                start = if open.is_empty() { at } else { start };
                open.push(rest[0]);
            }
            (b')', Some(b'(')) | (b'>', Some(b'<')) => {
                open.pop();
                if open.is_empty() {
                    let (before, inner) = (&name[..start], &name[start + 1..at]);
                    let starts_path = before.is_empty() || before.ends_with('.');
                    pieces.push(Piece::Text(&name[done..start]));
                    pieces.push(match rest[0] {
                        b'>' if starts_path || inner.starts_with("impl ") => {
                            Piece::Scope('<', inner)
                        }
                        b'>' => Piece::Arguments(inner),
                        _ if starts_path => Piece::Scope('(', inner),
                        _ => Piece::Parameters(inner),
                    });
                    done = at + 1;
                }
            }
            _ => {}
        }
        at += step;
    }
    pieces.push(Piece::Text(&name[done..]));
    pieces
}

/// Drops the return type, which only the name of a C++ function template has.
fn without_return_type(mut pieces: Vec<Piece<'_>>) -> Vec<Piece<'_>> {
    let is_call = |three: &[Piece]| {
        use Piece::*;
        matches!(three, [Arguments(_), Text(""), Parameters(_)])
    };
    let end = pieces.windows(3).position(is_call).unwrap_or(0);
    for index in (0..end).rev() {
        let Piece::Text(text) = pieces[index] else {
            continue;
        };
        let path = &text[..text.find("operator").unwrap_or(text.len())];
        let mut spaces = path.rmatch_indices(' ').map(|(at, _)| at);
        let is_gap = |&at: &usize| {
            !text[..at].ends_with("(anonymous") && !text[at..].starts_with(" const::")
        };
        if let Some(at) = spaces.find(is_gap) {
            pieces[index] = Piece::Text(&text[at + 1..]);
            return pieces.split_off(index);
        }
    }
    pieces
}

/// Joins `pieces`, without the lists of arguments and of parameters that exceed `limits` in bytes.
fn join(pieces: &[Piece], limits: (usize, usize), is_nested: bool) -> String {
    fn list(inner: &str, limit: usize) -> &str {
        match inner.len() <= limit.max(LEFT_OUT.len()) {
            true => inner,
            false => LEFT_OUT,
        }
    }
    let spell = |piece: &Piece| match *piece {
        Piece::Text(text) => text.to_owned(),
        Piece::Arguments(inner) => format!("<{}>", list(inner, limits.0)),
        Piece::Parameters(inner) if is_nested || inner.len() <= limits.1 => {
            format!("({})", list(inner, limits.1))
        }
        Piece::Parameters(inner) => {
            let types = join(&self::pieces(inner), limits, true);
            format!("({})", list(&types, limits.1))
        }
        Piece::Scope('(', inner) => format!("({inner})"),
        Piece::Scope(_, inner) if is_nested => format!("<{}>", list(inner, limits.0)),
        Piece::Scope(_, inner) => format!("<{}>", join(&self::pieces(inner), limits, true)),
    };
    pieces.iter().map(spell).collect()
}

fn usual(name: &str) -> String {
    let respell = |name: String, (from, to): &(&str, &str)| name.replace(from, to);
    USUAL.iter().fold(name.into(), respell)
}

/// The name of a function or type without its return type, and with `..` for each long list of
/// template arguments or parameters: `std::vector<..>::push_back(int const&)`.
pub fn short_name(name: &str) -> String {
    let (name, limits) = (usual(name), (ARGUMENT_BYTES, PARAMETER_BYTES));
    join(&without_return_type(pieces(&name)), limits, false)
}

/// Any text that has names in it, with `..` for every list of template arguments or parameters.
/// Brackets after a space, as in `worker (1234)`, are not such a list.
pub fn without_arguments(text: &str) -> String {
    let mut pieces = pieces(text);
    for index in 1..pieces.len() {
        if let (Piece::Text(before), Piece::Parameters(inner)) = (pieces[index - 1], pieces[index])
        {
            if before.ends_with(' ') {
                pieces[index] = Piece::Scope('(', inner);
            }
        }
    }
    join(&pieces, (0, 0), false)
}

/// Any text that has names in it, with each path cut down to its type or its last two parts:
/// `<StdoutLock as Write>::flush` for `<std::io::StdoutLock as std::io::Write>::flush`.
pub fn without_namespaces(text: &str) -> String {
    let is_type = |part: &&str| part.trim_start_matches('_').starts_with(char::is_uppercase);
    let words = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    let shorten = |word: &str| {
        let parts = Vec::from_iter(word.split("::"));
        let first = match parts.iter().position(is_type) {
            // It continues a path that had arguments.
            _ if parts[0].is_empty() => 0,
            Some(first) => first,
            None => parts.len().saturating_sub(2),
        };
        parts[first..].join("::")
    };
    words.map(shorten).collect()
}

/// A name's path alone: `Tree::clone` for `<Tree<T> as Clone>::clone`.
fn path(name: &str) -> String {
    let plain = |piece: &Piece| match *piece {
        Piece::Text(text) => text.to_owned(),
        _ => String::new(),
    };
    let part = |piece: &Piece| match *piece {
        Piece::Scope(_, inner) => {
            let names: String = pieces(inner).iter().map(plain).collect();
            let own = names.split(" as ").next().unwrap_or_default();
            own.rsplit([' ', '*', '&']).next().unwrap_or(own).to_owned()
        }
        _ => plain(piece),
    };
    let path: String = without_return_type(pieces(name)).iter().map(part).collect();
    let qualifiers = path.replace(" const", "").replace("::::", "::");
    let path = qualifiers.trim_end_matches(" &&").trim_end_matches(" &");
    path.trim_end_matches("::").into()
}

/// Whether `typed` names the function whose whole name is `name`.
///
/// It may leave out the return type, the template arguments, the parameters, the outer namespaces
/// and a suffix such as `.cold`. It may be a name as [`short_name`] gives it. Spaces do not count.
pub fn is_called(name: &str, typed: &str) -> bool {
    if name == typed {
        return true;
    }
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let (name, typed) = (usual(name), squeezed(&usual(typed)));
    let is_typed = |form: &str| {
        let rest = squeezed(form);
        let rest = rest.strip_suffix(&typed);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
    };
    let names = [&*name, plain_name(&name)];
    names.iter().any(|&name| {
        let pieces = without_return_type(pieces(name));
        let whole = |pieces: &[Piece]| join(pieces, (usize::MAX, usize::MAX), false);
        let call = pieces
            .iter()
            .rposition(|p| matches!(p, Piece::Parameters(_)));
        // What follows a function's own parameters is a qualifier, and not a lambda's path.
        let call = call.filter(|&at| !whole(&pieces[at + 1..]).contains(['}', ':']));
        let call = call.unwrap_or(pieces.len());
        let parameters = whole(&pieces[call..pieces.len().min(call + 1)]);
        let (path, short) = (path(name), short_name(name));
        let forms: [&str; 7] = [
            name,
            &whole(&pieces),
            &whole(&pieces[..call]),
            &(path.clone() + &parameters),
            &path,
            &without_arguments(&short),
            &short,
        ];
        forms.iter().any(|form| is_typed(form))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIND: &str =
        "std::_Hashtable<long, std::pair<long const, Order>, std::allocator<Order> >\
                        ::find(long const&) const";
    const SORT: &str = "std::pair<int, int> const& app::sort<Order*, (Kind)2>(Order*, Order*)";

    #[test]
    fn long_lists_and_return_types_are_left_out() {
        for (name, expected) in [
            (FIND, "std::_Hashtable<..>::find(long const&) const"),
            (SORT, "app::sort<Order*, (Kind)2>(Order*, Order*)"),
            (
                "bool operator< <a::Long<b::Longer, c::Longest> >(int)",
                "operator< <..>(int)",
            ),
            (
                "void (anonymous namespace)::run<int>(int)",
                "(anonymous namespace)::run<int>(int)",
            ),
            (
                "name[abi:cxx11](std::__cxx11::basic_string<char, std::char_traits<char>, \
                 std::allocator<char> > const&)",
                "name(std::string const&)",
            ),
            (
                "<alloc::vec::Vec<app::Order, alloc::alloc::Global> as core::ops::Drop>::drop",
                "<alloc::vec::Vec<..> as core::ops::Drop>::drop",
            ),
            (
                "sum(std::list<Order, std::allocator<Order> > const&)",
                "sum(std::list<..> const&)",
            ),
            ("call<fn(u8) -> alloc::string::String>", "call<..>"),
        ] {
            assert_eq!(short_name(name), expected);
        }
    }

    #[test]
    fn other_names_stay_as_they_are() {
        for name in [
            "main",
            "operator new(unsigned long)",
            "Matrix::operator()(int, int) const",
            "Cursor::operator->()",
            "Flag::operator unsigned int() const",
            "main.(*Server).Serve",
            "struct größe<",
            "a>b)(",
            "",
        ] {
            assert_eq!(short_name(name), name);
        }
        assert_eq!(without_arguments("f<int>(int) (1234)"), "f<..>(..) (1234)");
    }

    #[test]
    fn a_path_keeps_its_type() {
        for (text, expected) in [
            (
                "<std::io::Lock as std::io::Write>::flush",
                "<Lock as Write>::flush",
            ),
            ("std::__detail::_Node<..>::next(..)", "_Node<..>::next(..)"),
            (
                "a.rs:3 in core::slice::memchr::find",
                "a.rs:3 in memchr::find",
            ),
        ] {
            assert_eq!(without_namespaces(text), expected);
        }
    }

    #[test]
    fn deep_brackets_need_no_deep_stack() {
        let name = "<".repeat(100_000) + &">".repeat(100_000);
        assert_eq!(short_name(&name), "<<..>>");
    }

    #[test]
    fn only_a_compilers_suffixes_are_dropped() {
        for (name, expected) in [
            ("scan.constprop.0.isra.0", "scan"),
            ("scan.part.0.cold", "scan"),
            ("scan(int) [clone .isra.0] [clone .cold]", "scan(int)"),
            ("app::scan.llvm.123456", "app::scan"),
            ("main.coldStart", "main.coldStart"),
        ] {
            assert_eq!(plain_name(name), expected);
        }
    }

    #[test]
    fn a_function_has_many_spellings() {
        let clone = "<app::Tree<T> as core::clone::Clone>::clone";
        let lambda = "main::{lambda(int)#1}::operator()(int) const";
        for (name, right, wrong) in [
            (FIND, "find", "ind"),
            (FIND, "_Hashtable::find", "_Hashtable"),
            (FIND, "find(long const &)", "find(int)"),
            (FIND, "std::_Hashtable<..>::find(long const&) const", "std"),
            (FIND, "std::_Hashtable<..>::find(..) const", "Order"),
            (SORT, "sort", "pair"),
            (SORT, "app::sort<Order*,(Kind)2>", "app::sort<int>"),
            (clone, "Tree::clone", "Clone"),
            (lambda, "operator()", "main"),
            ("core::ptr::drop_in_place::<Tree>", "drop_in_place", "Tree"),
            ("walk.constprop.0", "walk", "wal"),
            ("walk(int) [clone .cold]", "walk", "cold"),
            ("walk.cold", "walk.cold", "Walk"),
            ("main.(*Server).Serve", "main.Server.Serve", "main"),
        ] {
            assert!(is_called(name, right), "{name} {right}");
            assert!(!is_called(name, wrong), "{name} {wrong}");
        }
    }
}
