//! The score against fragmentation, for a resource that devices back.

use super::*;
use crate::fragmentation::unfragmented;

#[test]
fn it_follows_devices_as_claims_take_them() {
    let nodes = ["a", "b"].into_iter().flat_map(|name| [node(name), slice(name, &[0; 4])]);
    let others = [backing(), gpus("large", 4).scheduled_by("other")];
    let mut cluster = given(unfragmented(), nodes.chain(others));
    assert_eq!(cluster.scores("Fragmentation", &gpus("probe", 1)), [1000, 1000]);
    cluster.when(one_gpu("taken").allocated("b", "g0")).when(gpus("p", 1)).then(BoundTo("b"));
    cluster.when(gpus("q", 2)).then(BoundTo("b"));
}
