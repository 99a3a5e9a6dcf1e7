//! Rewrites a regular expression from Go's syntax, in which Kubernetes reads it, to Rust's.
//!
//! The two descend from RE2 and agree on most patterns. They differ in these points:
//!
//! | | In Go | In Rust |
//! |---|---|---|
//! | `\d`, `\s`, `\w`, `\b` | ASCII | Unicode |
//! | `\Q…\E`, `\101`, `\p{^Greek}` | Quoted text, an octal code, a negated class | Errors |
//! | `\<`, `\>` | The characters | The ends of a word |
//! | `{` that begins no count | The character | An error |
//! | `[`, `&&`, `--`, `~~` inside a class | The characters | Operations on sets |

use std::fmt::Write;

/// What Go refuses is left as it is, for Rust's parser to report.
pub(super) fn to_rust(pattern: &str) -> String {
    let mut rewriter = Rewriter { rest: pattern, out: String::with_capacity(pattern.len()) };
    while let Some(next) = rewriter.next() {
        match next {
            '\\' => rewriter.escape(),
            '[' => rewriter.class(),
            '{' if !begins_count(rewriter.rest) => rewriter.literal('{'),
            other => rewriter.out.push(other),
        }
    }
    rewriter.out
}

/// Whether the text after a `{` is `n}`, `n,}` or `n,m}`.
fn begins_count(text: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let Some((count, _)) = text.split_once('}') else { return false };
    let (least, most) = count.split_once(',').unwrap_or((count, ""));
    is_number(least) && (most.is_empty() || is_number(most))
}

struct Rewriter<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Rewriter<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    /// Takes the text up to `end` or, if that does not come, all that is left.
    fn take_until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn literal(&mut self, character: char) {
        self.code(character.into());
    }

    fn code(&mut self, code: u32) {
        // Writing to a string cannot fail.
        let _ = write!(self.out, r"\x{{{code:X}}}");
    }

    /// After a backslash.
    fn escape(&mut self) {
        let Some(next) = self.next() else { return self.out.push('\\') };
        let is_octal = |text: &str| text.starts_with(|it: char| it.is_digit(8));
        match next {
            'd' => self.out.push_str("[0-9]"),
            'D' => self.out.push_str("[^0-9]"),
            's' => self.out.push_str(r"[\t\n\f\r ]"),
            'S' => self.out.push_str(r"[^\t\n\f\r ]"),
            'w' => self.out.push_str("[0-9A-Za-z_]"),
            'W' => self.out.push_str("[^0-9A-Za-z_]"),
            'b' => self.out.push_str(r"(?-u:\b)"),
            'B' => self.out.push_str(r"(?-u:\B)"),
            'Q' => self.take_until(r"\E").chars().for_each(|it| self.literal(it)),
            // One digit other than 0 would be a back reference.
            '0'..='7' if next == '0' || is_octal(self.rest) => {
                let mut code = next.to_digit(8).unwrap_or(0);
                for _ in 0..2 {
                    if is_octal(self.rest) {
                        code = code * 8 + self.next().and_then(|it| it.to_digit(8)).unwrap_or(0);
                    }
                }
                self.code(code);
            }
            'p' | 'P' | 'x' if self.rest.contains('}') && self.skip("{") => {
                let letter = match next {
                    'p' if self.skip("^") => 'P',
                    'P' if self.skip("^") => 'p',
                    letter => letter,
                };
                let name = self.take_until("}");
                let _ = write!(self.out, r"\{letter}{{{name}}}");
            }
            _ if next.is_ascii_punctuation() => self.literal(next),
            _ => self.out.extend(['\\', next]),
        }
    }

    /// After a `[`.
    fn class(&mut self) {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // A `]` is a member if it comes first.
        let mut is_first = true;
        while !self.rest.is_empty() {
            if !std::mem::take(&mut is_first) && self.skip("]") {
                return self.out.push(']');
            }
            let is_named = self.rest.starts_with("[:") && self.rest[2..].contains(":]");
            if is_named {
                let name = self.take_until(":]");
                self.out.extend([name, ":]"]);
            } else if self.member() && !self.rest.starts_with("-]") && self.skip("-") {
                self.out.push('-');
                self.member();
            }
        }
    }

    /// Returns whether the member is one character, with which a range can begin.
    fn member(&mut self) -> bool {
        let is_set = |text: &str| text.starts_with(['d', 'D', 's', 'S', 'w', 'W', 'p', 'P']);
        match self.next() {
            Some('\\') if is_set(self.rest) => {
                let is_one_letter =
                    self.rest.starts_with(['p', 'P']) && !self.rest[1..].starts_with('{');
                self.escape();
                if is_one_letter && let Some(letter) = self.next() {
                    self.out.push(letter);
                }
                return false;
            }
            Some('\\') => self.escape(),
            Some(other) if other.is_ascii_punctuation() => self.literal(other),
            other => self.out.extend(other),
        }
        true
    }
}
