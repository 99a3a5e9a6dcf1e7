//! On small clusters, a gang starts exactly if trying every order and every node finds a way.

use berth_scheduler::Registry;

use super::*;
use crate::{
    budget::with_turns_of,
    support::{
        generator::{Dice, for_seeds},
        manifest::{HOSTNAME, ZONE},
    },
};

#[derive(Debug)]
struct Host {
    zone: usize,
    cpu: usize,
    has_ssd: bool,
    /// What a pod of lower priority takes of its CPUs.
    evictable: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    Host,
    Zone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    None,
    /// An affinity to the members of a role.
    With(usize, Scope),
    /// An anti-affinity to them.
    Without(usize, Scope),
    /// Its role's members are spread over the zones, with a skew of 1.
    Spread,
}

#[derive(Clone, Copy, Debug)]
struct Role {
    cpu: usize,
    needs_ssd: bool,
    rule: Rule,
}

#[derive(Debug)]
struct Puzzle {
    hosts: Vec<Host>,
    roles: Vec<Role>,
    /// The role of each.
    members: Vec<usize>,
    min_member: usize,
}

/// A member and its host.
type Placed = (usize, usize);

impl Puzzle {
    fn new(dice: &mut Dice) -> Self {
        let host = |dice: &mut Dice| {
            let cpu = dice.within(2..7);
            let evictable = if dice.percent(20) { dice.within(1..cpu + 1) } else { 0 };
            Host { zone: dice.within(0..3), cpu, has_ssd: dice.percent(50), evictable }
        };
        let role_count = dice.within(1..4);
        let role = |dice: &mut Dice, own| {
            let (other, scope) =
                (dice.within(0..role_count), dice.one_of([Scope::Host, Scope::Zone]));
            // A role follows itself or an earlier one, so that someone can go first.
            let rules =
                [Rule::With(other.min(own), scope), Rule::Without(other, scope), Rule::Spread];
            let rule = if dice.percent(65) {
                dice.one_of([rules[0], rules[0], rules[1], rules[2]])
            } else {
                Rule::None
            };
            let needs_ssd = rule != Rule::Spread && dice.percent(20);
            Role { cpu: dice.within(1..5), needs_ssd, rule }
        };
        let hosts = (0..dice.within(2..6)).map(|_| host(dice)).collect();
        let roles = (0..role_count).map(|own| role(dice, own)).collect();
        let members: Vec<_> = (0..dice.within(2..6)).map(|_| dice.within(0..role_count)).collect();
        let min_member = members.len() - usize::from(dice.percent(20));
        Self { hosts, roles, members, min_member }
    }

    fn objects(&self) -> Vec<Manifest> {
        let mut objects = vec![group("g", self.min_member)];
        for (at, host) in self.hosts.iter().enumerate() {
            let name = format!("n{at}");
            let node =
                node(&name).with(&format!("cpu={}", host.cpu)).in_zone(&host.zone.to_string());
            objects.push(node.labelled(if host.has_ssd { "ssd" } else { "" }));
            let low = pod(&format!("low{at}")).requesting(&format!("cpu={}", host.evictable));
            objects.extend((host.evictable > 0).then(|| low.priority(-1).on(&name)));
        }
        let key = |scope| if scope == Scope::Host { HOSTNAME } else { ZONE };
        let selector = |role: usize| json!({"matchLabels": {"role": role.to_string()}});
        for (at, &own) in self.members.iter().enumerate() {
            let Role { cpu, needs_ssd, rule } = self.roles[own];
            let pod =
                member("g", at).requesting(&format!("cpu={cpu}")).labelled(&format!("role={own}"));
            let pod = pod.created_at(at).selecting(if needs_ssd { "ssd" } else { "" });
            objects.push(match rule {
                Rule::None => pod,
                Rule::With(role, scope) => pod.following(&format!("role={role}"), key(scope)),
                Rule::Without(role, scope) => pod.pushing(
                    "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
                    json!({"topologyKey": key(scope), "labelSelector": selector(role)}),
                ),
                Rule::Spread => pod.pushing(
                    "spec.topologySpreadConstraints",
                    json!({"topologyKey": ZONE, "maxSkew": 1, "labelSelector": selector(own),
                        "whenUnsatisfiable": "DoNotSchedule"}),
                ),
            });
        }
        objects
    }

    fn takes(&self, (member, host): Placed, placed: &[Placed], may_evict: bool) -> bool {
        let role_of = |member: usize| self.roles[self.members[member]];
        let (own, role) = (self.members[member], role_of(member));
        let is_near = |other: usize, scope| match scope {
            Scope::Host => other == host,
            Scope::Zone => self.hosts[other].zone == self.hosts[host].zone,
        };
        let hosts_of =
            |role| placed.iter().filter(move |it| self.members[it.0] == role).map(|it| it.1);
        let in_zone = |zone| hosts_of(own).filter(|it| self.hosts[*it].zone == zone).count();

        let used: usize = placed.iter().filter(|it| it.1 == host).map(|it| role_of(it.0).cpu).sum();
        let Host { zone, cpu, has_ssd, evictable } = self.hosts[host];
        let is_repelled = placed.iter().any(|&(other, at)| {
            matches!(role_of(other).rule, Rule::Without(role, scope) if role == own && is_near(at, scope))
        });
        let keeps_rule = match role.rule {
            Rule::None => true,
            Rule::With(other, _) if hosts_of(other).next().is_none() => other == own,
            Rule::With(other, scope) => hosts_of(other).any(|at| is_near(at, scope)),
            Rule::Without(other, scope) => !hosts_of(other).any(|at| is_near(at, scope)),
            Rule::Spread => self.hosts.iter().all(|other| in_zone(zone) <= in_zone(other.zone)),
        };
        used + role.cpu + if may_evict { 0 } else { evictable } <= cpu
            && (has_ssd || !role.needs_ssd)
            && keeps_rule
            && !is_repelled
    }

    /// Whether enough of `choices` can be placed one after another.
    fn is_solved_by(&self, choices: &[Placed], placed: &mut Vec<Placed>, may_evict: bool) -> bool {
        placed.len() >= self.min_member
            || choices.iter().any(|&choice| {
                if placed.iter().any(|it| it.0 == choice.0)
                    || !self.takes(choice, placed, may_evict)
                {
                    return false;
                }
                placed.push(choice);
                let is_solved = self.is_solved_by(choices, placed, may_evict);
                placed.pop();
                is_solved
            })
    }

    /// Whether the gang can start with members from among the oldest `count`.
    fn has_solution(&self, count: usize, may_evict: bool) -> bool {
        let hosts = |member| (0..self.hosts.len()).map(move |host| (member, host));
        let all: Vec<_> = (0..count).flat_map(hosts).collect();
        self.is_solved_by(&all, &mut Vec::new(), may_evict)
    }
}

#[test]
fn a_gang_starts_if_there_is_any_way_and_evicts_only_if_its_oldest_members_have_no_other() {
    let mut outcomes = [0; 3];
    for_seeds(400, |seed| {
        let dice = &mut Dice::new(seed, 0);
        let puzzle = Puzzle::new(dice);
        let steps = dice.one_of([u64::MAX, 20_000]);
        let mut cluster = with_turns_of(steps, Registry::default(), seed).given(gangs(), []);
        // Members beyond the minimum would preempt for themselves once the gang has started.
        cluster.hold(Lane::Requests(Verb::Evict)).apply(puzzle.objects());
        let starts_at_once = !cluster.server.bound.is_empty();
        if puzzle.has_solution(puzzle.min_member, false) {
            let mut oldest = (0..puzzle.min_member).map(|at| format!("g{at}"));
            assert!(oldest.all(|name| cluster.server.bound.contains(&name)), "{puzzle:?}");
        }

        let bound = cluster.release(Lane::Requests(Verb::Evict)).server.bound.clone();
        assert_eq!(
            !bound.is_empty(),
            puzzle.has_solution(puzzle.members.len(), true),
            "{puzzle:?}"
        );
        let number = |name: &str| name[1..].parse().unwrap();
        let placed = |name: &String| (number(name), number(cluster.pod(name).node_name().unwrap()));
        let placed: Vec<_> = bound.iter().map(placed).collect();
        if placed.is_empty() {
            assert_eq!(cluster.server.evicted, [""; 0], "{puzzle:?}");
        } else {
            assert!(
                puzzle.is_solved_by(&placed, &mut Vec::new(), true),
                "{placed:?} in {puzzle:?}"
            );
        }
        outcomes[usize::from(starts_at_once) + usize::from(!placed.is_empty())] += 1;
    });
    assert!(outcomes.iter().all(|count| *count >= 5), "waited, evicted, started: {outcomes:?}");
}
