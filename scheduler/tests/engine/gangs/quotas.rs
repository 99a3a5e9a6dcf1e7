//! A gang whose other members a ResourceQuota refuses.

use super::*;
use crate::support::manifest::pairs;

fn quota(hard: &str, used: &str) -> Manifest {
    let status = json!({"hard": pairs(hard), "used": pairs(used)});
    object(Kind::ResourceQuota, "default/team").status(status)
}

fn hint(cluster: &Cluster) -> Option<&str> {
    let (_, rest) = cluster.message("g0")?.split_once("ResourceQuota \"team\" has too little ")?;
    rest.strip_suffix(" left for another member.")
}

#[test]
fn it_is_named_if_it_has_too_little_left_for_another_member() {
    let gpus = "requests.example.com/gpu";
    for (quota, lacking) in [
        (quota("pods=2", "pods=2"), Some("pods")),
        (quota("pods=3", "pods=2"), None),
        (quota("cpu=11999m,pods=9", "cpu=8,pods=2"), Some("cpu")),
        (quota("requests.cpu=12", "requests.cpu=8"), None),
        (quota("limits.cpu=9", "limits.cpu=8"), Some("limits.cpu")),
        (quota(&format!("{gpus}=2"), &format!("{gpus}=2")), Some(gpus)),
        (quota("requests.memory=1Gi,services=0", "requests.memory=1Gi,services=0"), None),
        (quota("pods=2", "pods=2").spec(json!({"scopes": ["BestEffort"]})), None),
        (quota("pods=2", "pods=2").metadata(json!({"namespace": "other"})), None),
    ] {
        let members = (0..2).map(|index| member("g", index).requesting("example.com/gpu=1"));
        let cluster = given(gangs(), nodes(1).chain([group("g", 3), quota.clone()]).chain(members));
        assert_eq!(hint(&cluster), lacking, "{quota:?}");
    }
}

#[test]
fn the_hint_follows_the_quota_and_other_updates_disturb_nobody() {
    let mut cluster = given(gangs(), nodes(1).chain([group("g", 3), quota("pods=0", "pods=0")]));
    let status = cluster.group_status("g");
    assert!(status["message"].as_str().unwrap().contains("too little pods"), "{status}");

    cluster.apply([member("g", 0), member("g", 1), quota("pods=4", "pods=2")]);
    let attempts = cluster.attempts;
    assert_eq!(cluster.when(quota("pods=4", "pods=3")).attempts, attempts);
    assert_eq!(hint(cluster.when(quota("pods=4", "pods=4"))), Some("pods"));
    assert_eq!(hint(cluster.delete(quota("", ""))), None);
}

#[test]
fn it_is_not_blamed_for_a_member_that_exists_and_is_gated() {
    let gated = member("g", 1).spec(json!({"schedulingGates": [{"name": "admission"}]}));
    let objects = [group("g", 2), quota("pods=2", "pods=2"), member("g", 0), gated];
    assert_eq!(
        hint(given(gangs(), nodes(2).chain(objects)).expect("g0", Pending("waiting"))),
        None
    );
}
