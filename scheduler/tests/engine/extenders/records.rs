//! What extenders say is part of a decision's record.

use berth_scheduler::Outcome;

use super::*;

#[test]
fn it_leaves_out_the_nodes_that_they_reject_and_has_their_scores() {
    let verbs = json!({"filterVerb": "filter", "prioritizeVerb": "rank", "weight": 2});
    let mut cluster = playing(extended([verbs]).explaining(), ["a", "b", "c"].map(node), |call| {
        match call.question {
            Question::Prioritize(_) => Ok(Reply::Prioritize(vec![("b".into(), 7)])),
            _ => keeping(call, |node| node != "c"),
        }
    });
    let record = cluster.when(pod("p")).record("p").unwrap();
    assert_eq!((record.feasible, record.sampled), (Some(2), None));
    let scores: Vec<_> =
        record.ranking.iter().map(|it| (&*it.node, it.scores["extenders"])).collect();
    assert_eq!(scores, [("b", 140), ("a", 0)]);
}

#[test]
fn it_takes_one_write_if_an_extender_binds_and_none_if_berth_binds_in_its_place() {
    for (refusal, writes) in [(None, 1), (Some(Outcome::Failed("down".into())), 0)] {
        let binder = json!({"bindVerb": "bind", "ignorable": true});
        let mut cluster = playing(extended([binder]).explaining(), [node("a")], agreeing);
        refusal.into_iter().for_each(|it| _ = cluster.refuse_next(Verb::BindThrough, it));
        assert_eq!(cluster.when(pod("p")).then(Bound).record("p").unwrap().ranking[0].node, "a");
        assert_eq!(cluster.server.writes.len(), writes);
    }
}
