//! Finds few patterns that match every function that runs, and little else.
//!
//! The linker gives a function to the first pattern that matches. So words that only idle functions
//! have go first, and the patterns for the running ones can be broad. Both lists are greedy set covers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};

/// One more pattern is as bad as so many bytes of functions that do not run.
const PATTERN_COST: u64 = 1000;
/// A pattern is made from this many of a name's rarest words at most.
const RAREST: usize = 6;

pub(super) struct Function<'a> {
    /// Mangled.
    pub(super) name: &'a str,
    pub(super) size: u64,
    pub(super) runs: bool,
}

/// Words that stand in a name in this order.
type Words<'a> = Vec<&'a str>;

type Families<'a> = BTreeMap<Words<'a>, Family>;

/// The functions whose names have the same words, which no pattern can tell apart.
#[derive(Default)]
struct Family {
    size: u64,
    runs: bool,
}

/// Patterns for a linker script, sorted.
pub(super) struct Patterns {
    /// These match no function that runs.
    pub(super) idle: BTreeSet<String>,
    /// These match all that run.
    pub(super) busy: BTreeSet<String>,
}

pub(super) fn describe(functions: &[Function<'_>]) -> Patterns {
    let mut families = Families::new();
    for function in functions {
        let family = families.entry(words(function.name)).or_default();
        family.size += function.size;
        family.runs |= function.runs;
    }
    Patterns { idle: remove_idle(&mut families), busy: cover_running(families) }
}

/// Takes out the families that have a word which no running one has, while that is worth a pattern.
fn remove_idle(families: &mut Families<'_>) -> BTreeSet<String> {
    let running = families.iter().filter(|(_, family)| family.runs);
    let busy_words: BTreeSet<_> = running.flat_map(|(words, _)| words.clone()).collect();
    let mut having: HashMap<&str, BTreeSet<Words<'_>>> = HashMap::new();
    for words in families.keys() {
        for word in words.iter().filter(|word| !busy_words.contains(*word)) {
            having.entry(word).or_default().insert(words.clone());
        }
    }
    // The linker would also find it within a longer word.
    having.retain(|word, _| !busy_words.iter().any(|busy| busy.contains(word)));

    let mut queue: BinaryHeap<_> = having.keys().map(|word| (u64::MAX, *word)).collect();
    let mut chosen = BTreeSet::new();
    while let Some((quoted, word)) = queue.pop().filter(|(size, _)| *size > 2 * PATTERN_COST) {
        let size = having[word].iter().filter_map(|it| Some(families.get(it)?.size)).sum();
        if size < quoted {
            queue.push((size, word));
        } else {
            having[word].iter().for_each(|words| _ = families.remove(words));
            chosen.insert(format!("*{word}*"));
        }
    }
    chosen
}

fn cover_running(families: Families<'_>) -> BTreeSet<String> {
    let families = Vec::from_iter(families);
    let mut having: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, (words, _)) in families.iter().enumerate() {
        BTreeSet::from_iter(words)
            .into_iter()
            .for_each(|it| having.entry(it).or_default().push(at));
    }

    let running = families.iter().filter(|(_, family)| family.runs);
    let candidates: BTreeSet<_> =
        running.flat_map(|(words, _)| candidates(words, |word| having[word].len())).collect();
    let with_matches = candidates.into_iter().filter_map(|pattern| {
        let shortlist = pattern.iter().map(|word| &having[word]).min_by_key(|it| it.len())?;
        let matches = shortlist.iter().copied().filter(|at| is_within(&pattern, &families[*at].0));
        Some((Reverse(0), matches.collect::<Vec<_>>(), pattern))
    });

    // A price is worked out again when its pattern comes up, and it is taken if it is still first.
    let mut queue: BinaryHeap<_> = with_matches.collect();
    let (mut covered, mut chosen) = (vec![false; families.len()], BTreeSet::new());
    while let Some((Reverse(quoted), mut matches, pattern)) = queue.pop() {
        matches.retain(|at| !covered[*at]);
        let (wanted, idle): (Vec<&Family>, Vec<_>) =
            matches.iter().map(|at| &families[*at].1).partition(|family| family.runs);
        let waste: u64 = idle.iter().map(|family| family.size).sum();
        match (PATTERN_COST + waste).checked_div(wanted.len() as u64) {
            Some(price) if price > quoted => queue.push((Reverse(price), matches, pattern)),
            Some(_) => {
                matches.iter().for_each(|at| covered[*at] = true);
                chosen.insert(format!("*{}*", pattern.join("*")));
            }
            None => {}
        }
    }
    chosen
}

/// Each word, each two neighbours, each two rare words, all rare words, and all words.
fn candidates<'a>(words: &[&'a str], frequency: impl Fn(&str) -> usize) -> Vec<Words<'a>> {
    let mut rare = Vec::from_iter(words.iter().enumerate());
    rare.sort_by_key(|(_, word)| frequency(word));
    rare.truncate(RAREST);
    rare.sort();
    let rare: Words<'_> = rare.into_iter().map(|(_, word)| *word).collect();

    let mut found: Vec<_> = words.chunks(1).chain(words.windows(2)).map(<[_]>::to_vec).collect();
    for (at, first) in rare.iter().enumerate() {
        found.extend(rare[at + 1..].iter().map(|second| vec![*first, *second]));
    }
    found.extend([rare, words.to_vec()]);
    found
}

fn is_within(pattern: &[&str], words: &[&str]) -> bool {
    let mut words = words.iter();
    pattern.iter().all(|wanted| words.any(|word| word == wanted))
}

/// The identifiers in a name of Rust's v0 mangling, each behind its length. Any other name is one word.
fn words(name: &str) -> Words<'_> {
    let Some(mut rest) = name.strip_prefix("_R") else { return vec![name] };
    let mut words = Vec::new();
    while let Some(first) = rest.bytes().next() {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let length = match first {
            // Hashes and back-references, which are numbers in base 62 that end with `_`.
            b's' | b'B' => rest.find('_').map_or(1, |end| end + 1),
            b'1'..=b'9' => {
                let separator = usize::from(rest[digits..].starts_with('_'));
                let length = rest[..digits].parse().unwrap_or(0) + digits + separator;
                words.extend(rest.get(..length));
                length
            }
            // A suffix such as `.llvm.123`.
            b'.' => break,
            _ => 1,
        };
        rest = rest.get(length..).unwrap_or_default();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_leave_out_hashes_and_back_references() {
        for (name, expected) in [
            ("_RNvMs2_NtCs7xY9_5berth3runNtB5_6Driver4turn", "5berth 3run 6Driver 4turn"),
            ("_RNvNtCsa_5serde9___Visitor.llvm.42", "5serde 9___Visitor"),
            ("ring_core_sha256", "ring_core_sha256"),
        ] {
            assert_eq!(words(name).join(" "), expected);
        }
    }

    #[test]
    fn a_small_idle_function_is_taken_along_and_a_large_one_kept_out() {
        let describe = |idle_size| {
            let functions = [
                ("_RNvC2h24read", 50, true),
                ("_RNvC2h25write", 50, true),
                ("_RNvC2h26server", idle_size, false),
            ];
            describe(&functions.map(|(name, size, runs)| Function { name, size, runs }))
        };
        for (idle_size, idle) in [(10, &[][..]), (100_000, &["*6server*"])] {
            let patterns = describe(idle_size);
            assert_eq!(Vec::from_iter(patterns.idle), idle);
            assert_eq!(Vec::from_iter(patterns.busy), ["*2h2*"]);
        }
    }
}
