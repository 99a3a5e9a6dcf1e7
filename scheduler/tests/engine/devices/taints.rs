//! Device taints, the rules that add them, and tolerations.

use super::*;

fn taint(effect: &str) -> Value {
    json!({"key": "broken", "value": "fan", "effect": effect})
}

fn rule(selector: Value) -> Manifest {
    let spec = json!({"deviceSelector": selector, "taint": taint("NoExecute")});
    object(Kind::DeviceTaintRule, "broken").spec(spec)
}

#[test]
fn a_taint_bars_the_requests_that_do_not_tolerate_it() {
    let tolerating = |toleration: Value| json!({"tolerations": [toleration]});
    for (effect, request, expected) in [
        ("NoSchedule", json!({}), Ok("g1")),
        ("NoExecute", json!({}), Ok("g1")),
        ("None", json!({}), Ok("g0")),
        ("Novel", json!({}), Ok("g0")),
        ("NoSchedule", json!({"adminAccess": true}), Ok("g1")),
        ("NoSchedule", json!({"allocationMode": "All"}), Err(NO_DEVICES)),
        ("NoSchedule", tolerating(json!({"operator": "Exists"})), Ok("g0")),
        ("NoSchedule", tolerating(json!({"key": "broken", "value": "fan"})), Ok("g0")),
        ("NoSchedule", tolerating(json!({"key": "broken", "value": "bus"})), Ok("g1")),
        ("NoExecute", tolerating(taint("NoSchedule")), Ok("g1")),
    ] {
        let devices = offering([json!({"taints": [taint(effect)]}), json!({})]);
        check(vec![devices, claim("c", json!([request]))], expected);
    }
}

#[test]
fn a_rule_taints_the_devices_that_match_all_of_its_selector() {
    for (selector, expected) in [
        (Value::Null, Ok("g0")),
        (json!({}), Err(NO_DEVICES)),
        (json!({"driver": DRIVER}), Err(NO_DEVICES)),
        (json!({"driver": "other", "device": "g0"}), Ok("g0")),
        (json!({"driver": DRIVER, "pool": "n", "device": "g0"}), Ok("g1")),
        (json!({"pool": "m"}), Ok("g0")),
        (json!({"deviceClassName": "gpu", "device": "g0"}), Ok("g1")),
        (json!({"deviceClassName": "absent"}), Ok("g0")),
        (json!({"selectors": such_that("gpu.numa == 0")}), Ok("g1")),
        (json!({"selectors": such_that("gpu.absent")}), Ok("g0")),
        (json!({"selectors": cel("isURL(device.driver)")}), Err(NO_DEVICES)),
    ] {
        check(vec![slice("n", &[0, 1]), rule(selector), one_gpu("c")], expected);
    }
}

#[test]
fn a_rule_that_is_deleted_or_moved_wakes_the_pod() {
    for selector in [json!({}), json!({"driver": DRIVER, "pool": "n"})] {
        let waiting = || {
            let objects =
                [node("n"), class(), slice("n", &[0]), rule(selector.clone()), one_gpu("c")];
            let mut cluster = given(profile(), objects);
            cluster.when(pod("p").claiming("c")).then(Pending(NO_DEVICES));
            cluster
        };
        let advice = waiting().report().diagnostics.remove(0).advice;
        assert!(
            advice[0].contains("does not tolerate the taint broken=fan:NoExecute"),
            "{advice:?}"
        );
        waiting().delete(rule(json!({}))).then(Bound);
        waiting().when(rule(json!({"driver": DRIVER, "pool": "m"}))).then(Bound);
    }
}

#[test]
fn from_1_35_a_result_repeats_the_tolerations() {
    let tolerations =
        json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9}]);
    for (release, expected) in [(Release::V1_34, &Value::Null), (Release::V1_35, &tolerations)] {
        let wanted = claim("c", json!([{"tolerations": tolerations}]));
        let objects = [node("n"), class(), slice("n", &[0]), rule(json!({})), wanted];
        let mut cluster = given(profile(), objects);
        cluster.upgrade_to(release).when(pod("p").claiming("c")).then(Bound);
        assert_eq!(cluster.resource_claim("c").results()[0]["tolerations"], *expected);
    }
}
