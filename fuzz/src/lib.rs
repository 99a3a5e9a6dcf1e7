//! Seeded mutation of inputs, for the tests of berth's parsers.
//!
//! Each seed gives one input, the same on every machine. `BERTH_TEST_SEEDS=FROM..TO` chooses other
//! seeds than a test's own, for a long run or to replay one.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

/// Numbers at the edges of the integer types, which every parser here reads somewhere.
const NUMBERS: [&str; 8] = [
    "0",
    "-1",
    "9999",
    "2147483648",
    "4294967296",
    "9223372036854775807",
    "18446744073709551616",
    "1e308",
];

/// What inputs are made from.
pub struct Corpus<'a> {
    /// Valid inputs.
    pub samples: &'a [&'a str],
    /// Pieces of the syntax.
    pub tokens: &'a [&'a str],
}

impl Corpus<'_> {
    /// Calls `check` with a mutated sample for each of the first `count` seeds. `check` returns
    /// whether the parser accepted the input.
    ///
    /// # Panics
    /// If `check` does, naming the seed and the input. Also if a run of many seeds has only accepted
    /// or only refused inputs, since it then tests little.
    pub fn fuzz(&self, count: u64, mut check: impl FnMut(&[u8]) -> bool) {
        let (mut accepted, mut refused) = (0u64, 0u64);
        for seed in chosen_seeds().unwrap_or(0..count) {
            let input = self.input(&mut Pcg64Mcg::seed_from_u64(seed));
            match catch_unwind(AssertUnwindSafe(|| check(&input))) {
                Ok(true) => accepted += 1,
                Ok(false) => refused += 1,
                Err(_) => panic!(
                    "replay with BERTH_TEST_SEEDS={seed}..{}: {}",
                    seed + 1,
                    input.escape_ascii()
                ),
            }
        }
        let is_mixed = accepted > 0 && refused > 0;
        assert!(is_mixed || accepted + refused < 100, "{accepted} accepted, {refused} refused");
    }

    fn input(&self, random: &mut Pcg64Mcg) -> Vec<u8> {
        let mut input = one_of(self.samples, random).to_vec();
        for _ in 0..random.random_range(1..=3) {
            let mut part = part_of(&input, random);
            let replacement = match random.random_range(0..8) {
                0 => Vec::new(),
                1 => vec![random.random()],
                2 => input[part.clone()].repeat(1 << random.random_range(1..9)),
                3 => one_of(&NUMBERS, random).to_vec(),
                4 => {
                    let other = one_of(self.samples, random);
                    other[part_of(other, random)].to_vec()
                }
                5 => one_of(self.tokens, random).to_vec(),
                _ => {
                    part.end = part.start;
                    one_of(self.tokens, random).to_vec()
                }
            };
            input.splice(part, replacement);
        }
        input
    }
}

fn one_of<'a>(texts: &[&'a str], random: &mut Pcg64Mcg) -> &'a [u8] {
    texts.choose(random).expect("a corpus has samples and tokens").as_bytes()
}

/// Half of the parts are a whole word or number, whose replacement tends to leave the syntax valid.
fn part_of(input: &[u8], random: &mut Pcg64Mcg) -> Range<usize> {
    let at = random.random_range(0..=input.len());
    if random.random() {
        let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric();
        let before = input[..at].iter().rev().take_while(is_in_word).count();
        at - before..at + input[at..].iter().take_while(is_in_word).count()
    } else {
        at..input.len().min(at + random.random_range(0..8))
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("BERTH_TEST_SEEDS").ok()?;
    let range =
        text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    Some(range.expect("BERTH_TEST_SEEDS is FROM..TO"))
}
