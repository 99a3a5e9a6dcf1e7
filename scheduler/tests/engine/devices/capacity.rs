//! Devices that several claims share, and `distinctAttribute`.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;

fn shared(policy: Value) -> Value {
    let memory = json!({"value": "40Gi", "requestPolicy": policy});
    json!({"allowMultipleAllocations": true, "capacity": {"memory": memory}})
}

fn asking(memory: &str) -> Value {
    json!({"capacity": {"requests": {"memory": memory}}})
}

#[test]
fn a_share_is_rounded_up_by_the_policy() {
    let range =
        json!({"default": "8Gi", "validRange": {"min": "4Gi", "step": "2Gi", "max": "20Gi"}});
    let values = json!({"default": "10Gi", "validValues": ["10Gi", "30Gi"]});
    for (policy, request, consumed) in [
        (&Value::Null, json!({}), Some("40Gi")),
        (&Value::Null, asking("1500m"), Some("1500m")),
        (&Value::Null, asking("1G"), Some("1000000000")),
        (&Value::Null, asking("41Gi"), None),
        (&Value::Null, asking("1e99"), None),
        (&Value::Null, json!({"capacity": {"requests": {"cores": "1"}}}), None),
        (&range, json!({}), Some("8Gi")),
        (&range, asking("1"), Some("4Gi")),
        (&range, asking("6Gi"), Some("6Gi")),
        (&range, asking("6145Mi"), Some("8Gi")),
        (&range, asking("21Gi"), None),
        (&values, asking("11Gi"), Some("30Gi")),
        (&values, asking("31Gi"), None),
    ] {
        let objects =
            [node("n"), class(), offering([shared(policy.clone())]), claim("c", json!([request]))];
        let mut cluster = given(profile(), objects);
        cluster.when(pod("p").claiming("c")).then(consumed.map_or(Pending(NO_DEVICES), |_| Bound));
        let result = &cluster.resource_claim("c").results()[0];
        assert_eq!(result["consumedCapacity"]["memory"].as_str(), consumed, "{policy} {request}");
    }
}

#[test]
fn requests_share_a_device_unless_they_must_differ() {
    let on_numa = |numa: i64| {
        Manifest(shared(Value::Null)).merged(json!({"attributes": {"numa": {"int": numa}}})).0
    };
    let distinct = json!({"distinctAttribute": format!("{DRIVER}/numa")});
    let apart =
        |requests| claim("c", requests).pushing("spec.devices.constraints", distinct.clone());
    let twice = Manifest(asking("1Gi")).merged(json!({"count": 2})).0;
    for (claim, expected) in [
        (claim("c", json!([asking("20Gi"), asking("20Gi"), asking("1")])), Ok("g0 g0 g1")),
        (claim("c", json!([twice])), Ok("g0 g1")),
        (claim("c", json!([{"selectors": cel("!device.allowMultipleAllocations")}])), Ok("g3")),
        (apart(json!([asking("1Gi"), asking("1Gi")])), Ok("g0 g2")),
        (apart(json!([{"count": 3}])), Err(NO_DEVICES)),
    ] {
        check(vec![offering([on_numa(0), on_numa(0), on_numa(1), json!({})]), claim], expected);
    }
}

#[test]
fn a_request_is_a_minimum_for_a_device_that_is_not_shared() {
    check(vec![slice("n", &[0, 0]), claim("c", json!([asking("11Gi")]))], Ok("g1"));
    check(
        vec![slice("n", &[0, 0]), claim("c", json!([asking("11Gi"), asking("11Gi")]))],
        Err(NO_DEVICES),
    );
}

#[test]
fn a_device_that_was_given_whole_is_not_shared() {
    let whole = one_gpu("other").allocated("n", "g0");
    check(
        vec![offering([shared(Value::Null)]), whole, claim("c", json!([asking("1")]))],
        Err(NO_DEVICES),
    );
}

#[test]
fn shares_never_exceed_a_device_and_no_pod_waits_that_would_fit() {
    for seed in 0..10 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let supply = [node("n"), class(), offering([shared(Value::Null), shared(Value::Null)])];
        let mut cluster = given(profile(), supply);
        let mut sizes = Vec::new();
        for step in 0..30 {
            let (name, gone) = (format!("p{step}"), format!("p{}", random.random_range(0..=step)));
            sizes.push((name.clone(), random.random_range(1..25)));
            let wanted = claim(&name, json!([asking(&format!("{}Gi", sizes[sizes.len() - 1].1))]));
            cluster.apply([wanted, pod(&name).claiming(&name)]);
            if random.random_bool(0.7) {
                cluster.delete(pod(&gone)).delete(one_gpu(&gone));
                sizes.retain(|(name, _)| *name != gone);
            }
            cluster.wait_secs(10);

            let total = |device: Option<&str>| {
                let on_it = |(name, _): &&(String, i32)| {
                    cluster.resource_claim(name).results()[0]["device"].as_str() == device
                };
                sizes.iter().filter(on_it).map(|(_, size)| *size).collect::<Vec<_>>()
            };
            let free = ["g0", "g1"].map(|device| 40 - total(Some(device)).iter().sum::<i32>());
            assert!(free.iter().all(|free| *free >= 0), "seed {seed}, step {step}");
            assert!(
                total(None).iter().all(|size| *size > free[0].max(free[1])),
                "seed {seed}, step {step}"
            );
            let claims = cluster.server.list(Kind::ResourceClaim);
            let ids: Vec<_> = claims.filter_map(|it| it.results()[0]["shareID"].as_str()).collect();
            assert_eq!(BTreeSet::from_iter(&ids).len(), sizes.len() - total(None).len());
        }
    }
}
