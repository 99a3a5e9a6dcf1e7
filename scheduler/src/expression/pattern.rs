//! One regular expression, which pays for being compiled and for each search.
//!
//! It is matched by simulating its automaton. Texts are short, so a faster engine would gain
//! little, and its cost would depend on what earlier searches have left in its cache.

use std::convert::Infallible;

use regex_automata::{meta::Regex, nfa::thompson::WhichCaptures};
use regex_syntax::{
    ast::{self, Ast, ClassSet, ClassSetItem, ClassUnicode, Flag},
    hir::{Class, Hir, HirKind, Look, translate::Translator},
};

use super::{
    go_syntax,
    meter::{self, OutOfSteps},
};

const STEPS_PER_PATTERN: u64 = 2000;
const STEPS_PER_SOURCE_BYTE: u64 = 100;
/// For looking up a class such as `\pL`.
const STEPS_PER_NAMED_CLASS: u64 = 1500;
const STEPS_PER_AUTOMATON_BYTE: u64 = 2;
const ALL_CHARACTERS: u64 = char::MAX as u64;

#[derive(Debug)]
pub(super) struct Pattern {
    regex: Regex,
    /// The most steps that a search takes for each byte of a text.
    steps_per_byte: u64,
}

impl Pattern {
    pub(super) fn compile(source: &str) -> Result<Self, String> {
        let spend = |steps| meter::spend(steps).map_err(|error| error.to_string());
        spend(STEPS_PER_PATTERN + source.len() as u64 * STEPS_PER_SOURCE_BYTE)?;
        let source = go_syntax::to_rust(source);
        let ast = ast::parse::Parser::new().parse(&source).map_err(|error| error.to_string())?;
        let Ok(steps) = ast::visit(&ast, ClassSteps::default());
        spend(steps)?;
        let hir = Translator::new().translate(&source, &ast).map_err(|error| error.to_string())?;

        let config = Regex::config()
            .nfa_size_limit(Some((meter::remaining() / STEPS_PER_AUTOMATON_BYTE) as usize))
            .which_captures(WhichCaptures::Implicit)
            .auto_prefilter(false)
            .backtrack(false)
            .dfa(false)
            .hybrid(false)
            .onepass(false);
        match Regex::builder().configure(config).build_from_hir(&hir) {
            Ok(regex) => {
                spend(regex.memory_usage() as u64 * STEPS_PER_AUTOMATON_BYTE)?;
                let is_anchored = hir.properties().look_set_prefix().contains(Look::Start);
                Ok(Self { regex, steps_per_byte: width(&hir, is_anchored).saturating_mul(2) })
            }
            Err(error) => {
                spend(if error.size_limit().is_some() { u64::MAX } else { 0 })?;
                Err(error.to_string())
            }
        }
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool, OutOfSteps> {
        self.pay_for(text)?;
        Ok(self.regex.is_match(text))
    }

    /// Each search may read the rest of the text, even if its match ends sooner.
    pub(super) fn matches<'t>(
        &self,
        text: &'t str,
    ) -> impl Iterator<Item = Result<&'t str, OutOfSteps>> {
        let mut found = self.regex.find_iter(text);
        std::iter::from_fn(move || {
            self.pay_for(text).map(|()| Some(&text[found.next()?.range()])).transpose()
        })
    }

    fn pay_for(&self, text: &str) -> Result<(), OutOfSteps> {
        meter::spend(self.steps_per_byte.saturating_mul(text.len() as u64 + 1))
    }
}

/// The most places in `hir` at which a search can be at once. `is_anchored` says that it can begin
/// at only one offset in the text.
fn width(hir: &Hir, mut is_anchored: bool) -> u64 {
    let has_one_length = |it: &Hir| it.properties().minimum_len() == it.properties().maximum_len();
    match hir.kind() {
        HirKind::Literal(literal) if !is_anchored => literal.0.len() as u64,
        HirKind::Literal(_) | HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Capture(group) => width(&group.sub, is_anchored),
        HirKind::Alternation(branches) => {
            branches.iter().map(|it| width(it, is_anchored)).fold(1, u64::saturating_add)
        }
        HirKind::Concat(parts) => parts.iter().fold(0, |sum, part| {
            let own = width(part, is_anchored);
            is_anchored &= has_one_length(part);
            sum.saturating_add(own)
        }),
        HirKind::Repetition(it) if is_anchored && has_one_length(&it.sub) => {
            width(&it.sub, true).saturating_add(1)
        }
        HirKind::Repetition(it) => {
            let copies = it.max.unwrap_or(it.min).max(1);
            width(&it.sub, false).saturating_add(1).saturating_mul(copies.into())
        }
    }
}

/// Adds up the steps for building a pattern's classes. Ignoring case is the costly part, because it
/// visits every character of a class.
#[derive(Default)]
struct ClassSteps {
    ignores_case: bool,
    steps: u64,
}

impl ClassSteps {
    fn fold_case(&mut self, characters: impl FnOnce() -> u64) {
        self.steps += if self.ignores_case { characters() * 3 / 5 } else { 0 };
    }

    fn named(&mut self, class: &ClassUnicode) {
        self.steps += STEPS_PER_NAMED_CLASS;
        self.fold_case(|| {
            let alone = Translator::new().translate("", &Ast::class_unicode(class.clone()));
            match alone.map(Hir::into_kind) {
                _ if class.is_negated() => ALL_CHARACTERS,
                Ok(HirKind::Class(Class::Unicode(set))) => {
                    set.iter().map(|range| range.len() as u64).sum()
                }
                _ => 0,
            }
        });
    }

    fn bracketed(&mut self, set: &ClassSetItem) {
        let items = match set {
            ClassSetItem::Union(union) => &union.items[..],
            only => std::slice::from_ref(only),
        };
        // Members that are classes are folded by themselves, and again if others join them.
        let is_folded_whole =
            items.iter().any(|it| matches!(it, ClassSetItem::Literal(_) | ClassSetItem::Range(_)));
        let refolded = |negated| if negated && is_folded_whole { ALL_CHARACTERS } else { 0 };
        for item in items {
            match item {
                ClassSetItem::Unicode(class) => self.named(class),
                ClassSetItem::Range(it) => {
                    self.fold_case(|| u64::from(it.end.c).abs_diff(it.start.c.into()));
                }
                ClassSetItem::Bracketed(class) => self.fold_case(|| refolded(class.negated)),
                ClassSetItem::Ascii(class) => self.fold_case(|| refolded(class.negated)),
                _ => {}
            }
        }
    }
}

impl ast::Visitor for ClassSteps {
    type Output = u64;
    type Err = Infallible;

    fn finish(self) -> Result<u64, Infallible> {
        Ok(self.steps)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Infallible> {
        let ignores_case = |it: &ast::Flags| it.flag_state(Flag::CaseInsensitive) == Some(true);
        match ast {
            Ast::Flags(set) => self.ignores_case |= ignores_case(&set.flags),
            Ast::Group(group) => self.ignores_case |= group.flags().is_some_and(ignores_case),
            Ast::ClassUnicode(class) => self.named(class),
            // Go has no operations on sets, so a class is always a list of members.
            Ast::ClassBracketed(class) => {
                if let ClassSet::Item(set) = &class.kind {
                    self.bracketed(set);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
