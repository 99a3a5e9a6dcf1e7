//! Advice for a gang that has not started, to which a node for one member is of no use.
//!
//! The members that fit are placed in a trial, and remedies are sought for those that are left. Each
//! is then given to the members, and the gang's planner says how far that gets it.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Adviser,
    findings::{Finding, Solution, capitalized, in_words},
    search::Search,
};
use crate::{
    Pod,
    framework::Audience,
    intern::Map,
    object::GangKey,
    planner::{Shortage, Trial, UnitForecast},
    state::State,
    text::counted,
};

/// For how many kinds of member that find no node remedies are sought.
const MAX_SHAPES: usize = 2;
/// Each takes a search for the whole gang.
const MAX_SOLUTIONS_TRIED: usize = 4;

/// The advice on gangs of which too few fit. It is the same for all members, and costly.
#[derive(Default)]
pub(in crate::diagnostics) struct GangMemo(Map<GangKey, Remembered>);

struct Remembered {
    /// The revision of decisions and the members for which it holds.
    revision: u64,
    members: Vec<Arc<Pod>>,
    lines: Vec<String>,
}

impl GangMemo {
    /// Forgets all but the gang of this pod.
    pub(in crate::diagnostics) fn keep_only(&mut self, pod: &Pod) {
        self.0.retain(|gang, _| pod.gang.as_deref() == Some(gang));
    }

    fn get(&self, gang: &GangKey, state: &State) -> Option<Vec<String>> {
        let (known, members) = (self.0.get(gang)?, state.cluster.gangs.members(gang).pods.values());
        let holds = known.revision == state.revisions.decisions
            && known.members.iter().map(Arc::as_ptr).eq(members.map(Arc::as_ptr));
        holds.then(|| known.lines.clone())
    }

    fn put(&mut self, gang: &GangKey, lines: Vec<String>, state: &State) {
        let members = state.cluster.gangs.members(gang).pods.values().cloned().collect();
        self.0.insert(
            gang.clone(),
            Remembered { revision: state.revisions.decisions, members, lines },
        );
    }
}

impl Adviser<'_> {
    /// `None` if the pod is to be advised by itself.
    pub(super) fn on_gang(&mut self, pod: &Pod, audience: &Audience) -> Option<Vec<String>> {
        let gang = pod.gang.as_deref().filter(|_| pod.node_name.is_none())?;
        let plugins = &self.state.schedulers.of(pod)?.framework.plugins;
        if plugins.gate(pod, self.state.cluster.view()).is_some() {
            return None;
        } else if let Some(lines) = self.gangs.get(gang, self.state) {
            return Some(lines);
        }
        match self.forecast(pod) {
            Some(UnitForecast::TooFew(_, shortage)) => {
                let lines = self.on_shortage(gang, &shortage, audience);
                self.gangs.put(gang, lines.clone(), self.state);
                Some(lines)
            }
            Some(UnitForecast::Starts(_)) => Some(Vec::new()),
            None if self.is_out_of_steps() => Some(Vec::new()),
            _ => None,
        }
    }

    fn on_shortage(
        &mut self,
        gang: &GangKey,
        shortage: &Shortage,
        audience: &Audience,
    ) -> Vec<String> {
        let (mut root_causes, mut facts, mut solutions) = (Vec::new(), Vec::new(), Vec::new());
        let others = match shortage.placed.len() {
            0 => String::new(),
            placed => format!("With {} placed: ", counted(placed, "member")),
        };
        for stuck in kinds_of(&shortage.unplaced) {
            for finding in self.findings_for(gang, stuck, shortage, audience) {
                let order = finding.order();
                match finding {
                    Finding::RootCause(text) => root_causes.push(text),
                    Finding::Fact(text) => facts.push(format!("{others}{text}")),
                    Finding::Solution(solution) => solutions.push((order, stuck, solution)),
                }
            }
        }
        solutions.sort_by(|(one, ..), (other, ..)| one.cmp(other));

        let (mut tried, mut helpful) = (Vec::new(), Vec::new());
        for (_, stuck, solution) in solutions {
            // A planner sees the cluster as it is, so a removal cannot be tried on the gang.
            let removes = solution.remedies.iter().any(|remedy| !remedy.removed().is_empty());
            if !removes && tried.len() < MAX_SOLUTIONS_TRIED && !tried.contains(&solution.phrase())
            {
                tried.push(solution.phrase());
                helpful.extend(self.try_on_gang(gang, stuck, &solution, shortage));
            }
        }
        helpful.sort_by_key(|(has_caveat, fitting, _)| (*has_caveat, Reverse(*fitting)));

        let Shortage { min_member, missing, .. } = shortage;
        let standing = format!(
            "Gang {gang} starts only with {}, and there is a place for {}.",
            counted(*min_member, "member"),
            min_member - missing
        );
        let changes = helpful.into_iter().map(|(.., sentence)| sentence);
        in_words(root_causes.into_iter().chain(changes).chain([standing]).chain(facts))
    }

    /// What is found for a member that is left over once the others have their nodes.
    fn findings_for(
        &mut self,
        gang: &GangKey,
        stuck: &Pod,
        shortage: &Shortage,
        audience: &Audience,
    ) -> Vec<Finding> {
        let (mut asker, plugin) = (self.asker(stuck, audience), gang.api.plugin().into());
        let State { cluster, schedulers, now, .. } = &mut *self.state;
        let is_confined = cluster.gang(gang).is_some_and(|it| it.required_topology.is_some());
        let mut trial = Trial::begin(cluster, schedulers, *now);
        let mut findings = Vec::new();
        // The first member to be placed closes the other domains, which a remedy might have opened.
        if let Some((framework, cluster)) = trial.parts(stuck).filter(|_| is_confined) {
            findings = Search::new(stuck, framework, cluster, &asker, *now).run_beyond_feasible();
            findings.retain(|finding| matches!(finding, Finding::Solution(_)));
        }
        for (member, node) in &shortage.placed {
            // One that counts on a preemption does not get its node, and need not.
            let placed =
                trial.confirm(member, *node, &plugin).and_then(|()| trial.assume(member, *node));
            if placed.is_ok() && member.is_replica_of(stuck) {
                asker.waiting_replicas = asker.waiting_replicas.saturating_sub(1).max(1);
            }
        }
        if let Some((framework, cluster)) = trial.parts(stuck) {
            findings.extend(Search::new(stuck, framework, cluster, &asker, *now).run());
        }
        findings
    }

    /// If the solution lets more members fit: whether it has a caveat, how many fit, and its sentence.
    fn try_on_gang(
        &mut self,
        gang: &GangKey,
        stuck: &Pod,
        solution: &Solution,
        shortage: &Shortage,
    ) -> Option<(bool, usize, String)> {
        let members = || shortage.placed.iter().map(|(pod, _)| pod).chain(&shortage.unplaced);
        let edit = |member: &Pod| {
            let remedies = solution.remedies.iter();
            let remedies = remedies.filter(|it| it.only_tolerates() || member.shape == stuck.shape);
            remedies.fold(member.clone(), |member, remedy| remedy.applied_to(&member))
        };
        // The planner takes members from their queues, so the edited ones stand in there meanwhile.
        self.state.cluster.budget.charge(members().map(|it| 100 + it.size()).sum()).ok()?;
        members().for_each(|member| self.put_in_queue(&Arc::new(edit(member))));
        let forecast = self.forecast(&edit(stuck));
        members().for_each(|member| self.put_in_queue(member));

        let min_member = shortage.min_member;
        let (fitting, effect) = match forecast? {
            UnitForecast::Starts(_) | UnitForecast::StartsWithout(_) => {
                (min_member, format!("let gang {gang} start"))
            }
            UnitForecast::TooFew(_, after) if after.missing < shortage.missing => {
                let fitting = min_member - after.missing;
                (
                    fitting,
                    format!(
                        "make a place for {fitting} of the {min_member} that gang {gang} needs"
                    ),
                )
            }
            _ => return None,
        };
        let is_for_all = solution.remedies.iter().all(|remedy| remedy.only_tolerates())
            || members().all(|member| member.shape == stuck.shape);
        let sentence = match is_for_all {
            true => capitalized(solution.sentence(&effect, "its members")),
            false => {
                let sentence = solution.sentence(&effect, "they");
                format!("For {} and the members like it, {sentence}", stuck.name())
            }
        };
        Some((solution.caveat.is_some(), fitting, sentence))
    }

    fn put_in_queue(&mut self, pod: &Arc<Pod>) {
        if let Some(entry) = self.state.schedulers.entry_mut(pod) {
            entry.pod = pod.clone();
        }
    }
}

/// One member of each of a few shapes. They go by name, so the advice stays the same from one
/// attempt to the next.
fn kinds_of(members: &[Arc<Pod>]) -> Vec<&Arc<Pod>> {
    let mut kinds: Vec<&Arc<Pod>> = Vec::new();
    while kinds.len() < MAX_SHAPES {
        let unlike = members.iter().filter(|it| kinds.iter().all(|kind| kind.shape != it.shape));
        let Some(first) = unlike.min_by_key(|member| &member.key) else { break };
        kinds.push(first);
    }
    kinds
}
