//! What a change does, by the workloads and nodes that cause it. Its JSON is part of berth's
//! interface.

use std::collections::BTreeSet;

use berth_crds::shared::counted;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    /// Those with pending pods first, then those with victims, and the unchanged ones last.
    pub(super) objects: Vec<Effect>,
    /// Pods of the base that waited without the change, and still do.
    pub(super) already_pending: usize,
}

/// What becomes of the pods of one workload, or of those on one node.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Effect {
    pub(super) kind: &'static str,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) file: Option<String>,
    pub(super) line: Option<usize>,
    pub(super) action: Action,
    /// The pods that must be placed for it to be complete. A rollout that stops never creates some.
    pub(super) wanted: usize,
    pub(super) placed: usize,
    /// Pods that are deleted and not replaced.
    pub(super) removed: usize,
    pub(super) pending_groups: Vec<AdvisedGroup>,
    pub(super) preempted: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Action {
    Unchanged,
    Create,
    Scale,
    RollOut,
    /// A node is lost, or evicts its pods.
    Drain,
    /// A pod of the base gets a node because of the change.
    Schedule,
}

/// Pods that were refused for the same reasons.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AdvisedGroup {
    pub(super) pods: Vec<String>,
    /// They are not its own, but replace those that it has preempted.
    pub(super) are_victims: bool,
    pub(super) scheduler_name: String,
    pub(super) message: String,
    pub(super) advice: Vec<String>,
}

impl Summary {
    /// Reads: `The change leaves 2 pods pending and preempts 1 pod.`
    pub(super) fn verdict(&self) -> String {
        let sum = |count: fn(&Effect) -> usize| self.objects.iter().map(count).sum();
        let pods = |count| counted(count, "pod");
        match [sum(Effect::pending), sum(|it| it.preempted.len()), sum(|it| it.placed)] {
            [0, 0, 0] => "The change needs no new pod.".to_owned(),
            [0, 0, placed] => format!("The change fits: it places {}.", pods(placed)),
            [0, victims, _] => format!("The change fits, but preempts {}.", pods(victims)),
            [pending, 0, _] => format!("The change leaves {} pending.", pods(pending)),
            [pending, victims, _] => {
                format!(
                    "The change leaves {} pending and preempts {}.",
                    pods(pending),
                    pods(victims)
                )
            }
        }
    }

    pub(super) fn changed(&self) -> impl Iterator<Item = &Effect> {
        self.objects.iter().filter(|it| it.action != Action::Unchanged)
    }

    /// Sentences about what has no part in the verdict.
    pub(super) fn asides(&self) -> Vec<String> {
        let unchanged = self.objects.len() - self.changed().count();
        let asides = [
            (
                unchanged,
                format!("No pod changes for {} in the files.", counted(unchanged, "workload")),
            ),
            (
                self.already_pending,
                format!(
                    "Not counted: {} that waited before the change.",
                    counted(self.already_pending, "pod")
                ),
            ),
        ];
        asides.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect()
    }
}

impl Effect {
    pub(super) fn pending(&self) -> usize {
        self.pending_groups.iter().map(|group| group.pods.len()).sum()
    }

    /// Reads: `Deployment shop/web`.
    pub(super) fn object(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{slash}{}", self.kind, self.namespace, self.name)
    }

    /// Reads: `deploy/web.yaml:12`.
    pub(super) fn location(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }

    /// Reads: `the rollout stops at 1 of 3 pods`.
    pub(super) fn outcome(&self) -> String {
        let Self { placed, wanted, removed, .. } = *self;
        let pods = match placed == wanted {
            true => counted(placed, "pod"),
            false => format!("{placed} of {}", counted(wanted, "pod")),
        };
        let removal = format!("{} removed", counted(removed, "pod"));
        let outcome = match self.action {
            _ if wanted == 0 && removed > 0 => return removal,
            Action::Unchanged => "no pod changes".to_owned(),
            Action::Create => format!("new, {pods} placed"),
            Action::Scale => format!("scaled up, {pods} placed"),
            Action::RollOut if placed < wanted => format!("the rollout stops at {pods}"),
            Action::RollOut => format!("rolled out, {pods} placed"),
            Action::Drain => format!("drained, {pods} placed elsewhere"),
            Action::Schedule => "waited before, and is now tried again".to_owned(),
        };
        if removed > 0 { format!("{outcome}, {removal}") } else { outcome }
    }
}

impl AdvisedGroup {
    /// Reads: `2 pods pending`.
    pub(super) fn label(&self) -> String {
        let noun = if self.are_victims { "preempted pod" } else { "pod" };
        format!("{} pending", counted(self.pods.len(), noun))
    }
}

/// The parts of `0/9 nodes are available: 4 this, 5 that. preemption: ...`, without their counts.
pub(super) fn reasons(message: &str) -> BTreeSet<&str> {
    let filtering = message.split_once(" preemption: ").map_or(message, |(before, _)| before);
    let list = filtering.split_once("available: ").map_or(filtering, |(_, list)| list);
    // A queue or a gang may have put words of its own before those.
    let opening = message.split(|c: char| !c.is_alphabetic()).next();
    let parts = list.trim_end_matches('.').split(", ").chain(opening);
    parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit())).collect()
}

/// Reads: `a, b, c and 7 more`.
pub(super) fn examples<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let first = names.by_ref().take(3).map(String::as_str).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
