//! Pods that start together or not at all.

mod advice;
mod elastic;
mod exhaustive;
mod explain;
mod faults;
mod histories;
mod native;
mod native_preemption;
mod placement;
mod preemption;
mod quotas;
mod retries;
mod starvation;
mod status;
mod ties;

use berth_scheduler::Kind;

use crate::support::{manifest::object, *};

const MEMBER_LABEL: &str = "scheduling.x-k8s.io/pod-group";

fn gangs() -> Manifest {
    profile().merged(json!({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}}))
}

fn group(name: &str, min_member: usize) -> Manifest {
    object(Kind::PodGroup, &format!("default/{name}")).spec(json!({"minMember": min_member}))
}

/// The member `{gang}{index}`, which fills a node.
fn member(gang: &str, index: usize) -> Manifest {
    pod(&format!("{gang}{index}")).labelled(&format!("{MEMBER_LABEL}={gang}")).requesting("cpu=4")
}

/// A PodGroup and as many members as it needs, each changed by `edit`.
fn gang_with(name: &str, size: usize, edit: impl Fn(Manifest) -> Manifest) -> Vec<Manifest> {
    let members = (0..size).map(|index| edit(member(name, index)));
    [group(name, size)].into_iter().chain(members).collect()
}

fn gang(name: &str, size: usize) -> Vec<Manifest> {
    gang_with(name, size, |member| member)
}

fn native_group(name: &str, min_count: usize) -> Manifest {
    let group = object(Kind::NativePodGroup, &format!("default/{name}"));
    group.spec(json!({"schedulingPolicy": {"gang": {"minCount": min_count}}}))
}

/// The member `{gang}{index}` of a native gang, which fills a node.
fn native_member(gang: &str, index: usize) -> Manifest {
    let member = pod(&format!("{gang}{index}")).requesting("cpu=4");
    member.spec(json!({"schedulingGroup": {"podGroupName": gang}}))
}

fn native_members(gang: &str, count: usize) -> impl Iterator<Item = Manifest> {
    (0..count).map(move |index| native_member(gang, index))
}

fn nodes(count: usize) -> impl Iterator<Item = Manifest> {
    (0..count).map(|index| node(&format!("n{index}")))
}

impl Cluster {
    /// The nodes of a gang's bound members, sorted.
    fn member_nodes(&self, gang: &str) -> Vec<&str> {
        let pods = self.server.list(Kind::Pod);
        let members = pods.filter(|pod| {
            pod.0["metadata"]["labels"][MEMBER_LABEL] == gang
                || pod.0["spec"]["schedulingGroup"]["podGroupName"] == gang
        });
        let mut nodes: Vec<_> = members.filter_map(Manifest::node_name).collect();
        nodes.sort_unstable();
        nodes
    }

    #[track_caller]
    fn expect_bound(&mut self, gang: &str, count: usize) -> &mut Self {
        let message = self.message(&format!("{gang}0"));
        assert_eq!(
            self.member_nodes(gang).len(),
            count,
            "members of {gang} that are bound; {message:?}"
        );
        self
    }

    /// A PodGroup's status, once it has had time to be written.
    fn group_status(&mut self, gang: &str) -> serde_json::Value {
        let group = self.wait_secs(1).find(Kind::PodGroup, &format!("default/{gang}"));
        group.expect("the PodGroup exists").0["status"].clone()
    }
}
