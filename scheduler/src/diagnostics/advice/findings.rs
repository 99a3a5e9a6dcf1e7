//! What a search for advice finds, and in which order a colleague would say it.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    Remedy,
    framework::Extent,
    text::{counted, listed},
};

const MAX_LINES: usize = 6;

pub(super) enum Finding {
    /// A fact that makes all else secondary.
    RootCause(String),
    Fact(String),
    Solution(Solution),
}

/// Remedies that together open some nodes.
#[derive(Clone)]
pub(super) struct Solution {
    pub(super) remedies: Vec<Remedy>,
    pub(super) opens: usize,
    /// How many of those are not set aside for other pods.
    pub(super) suitable: usize,
    /// If none is, what they are set aside for.
    pub(super) caveat: Option<&'static str>,
}

/// The earlier, the sooner it is said.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    RootCause,
    Correction,
    Change,
    Fact,
    DrasticChange,
    OnNodesSetAside,
}

impl Finding {
    /// Within a tier, the change that opens the most comes first, and then the one that is easiest.
    pub(super) fn order(&self) -> impl Ord + use<> {
        match self {
            Self::RootCause(_) => (Tier::RootCause, Default::default()),
            Self::Fact(_) => (Tier::Fact, Default::default()),
            Self::Solution(it) => {
                let effort = (it.remedies.len(), it.needs_new_pod());
                (it.tier(), (Reverse(it.suitable), effort, Reverse(it.opens)))
            }
        }
    }

    /// Whether it is a change that can be recommended without reserve.
    pub(super) fn is_good_change(&self) -> bool {
        matches!(self, Self::Solution(solution) if solution.tier() <= Tier::Change)
    }

    pub(super) fn sentence(&self) -> String {
        match self {
            Self::RootCause(text) | Self::Fact(text) => text.clone(),
            Self::Solution(it) => {
                capitalized(it.sentence(&format!("open {}", counted(it.opens, "node")), "the pod"))
            }
        }
    }
}

impl Solution {
    fn tier(&self) -> Tier {
        match self.remedies.iter().map(|remedy| remedy.extent).max() {
            _ if self.suitable == 0 => Tier::OnNodesSetAside,
            Some(Extent::Drastic) => Tier::DrasticChange,
            Some(Extent::Correction) => Tier::Correction,
            _ => Tier::Change,
        }
    }

    fn needs_new_pod(&self) -> bool {
        self.remedies.iter().any(Remedy::needs_new_pod)
    }

    pub(super) fn phrase(&self) -> String {
        listed(self.remedies.iter().map(|remedy| &remedy.phrase))
    }

    /// That it would have this `effect`, and whether it takes new `pods`. It begins in lower case.
    pub(super) fn sentence(&self, effect: &str, pods: &str) -> String {
        let mut sentence = format!("{} would {effect}", self.phrase());
        if self.needs_new_pod() {
            sentence += &format!("; {pods} must be recreated for that");
        }
        sentence + "." + &self.caveat.map(|caveat| format!(" {caveat}")).unwrap_or_default()
    }
}

/// The first few sentences that differ.
pub(super) fn in_words(sentences: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut said = BTreeSet::new();
    sentences.into_iter().filter(|it| said.insert(it.clone())).take(MAX_LINES).collect()
}

pub(super) fn capitalized(mut sentence: String) -> String {
    if let Some(first) = sentence.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    sentence
}
