//! Mutated CEL is refused with its position or its cost, or runs to an answer.

use berth_fuzz::Corpus;
use berth_scheduler::Registry;

use crate::support::{cluster::resolve, *};

const CEL: Corpus = Corpus {
    samples: &[
        "pod.labels.tier == node.labels['tier'] && !('other' in node.labels)",
        "pod.labels.all(key, value, node.labels[?key].orValue('') == value)",
        "cel.bind(n, node.allocatable.cpu - 1, n / 2 > pod.requests.cpu % 7 ? true : -n < 0)",
        "node.name.matches('^[a-z]{1,9}$') || node.name.replace('a', 'bb').split('b').size() > 1",
        "[1, 2].map(x, x * 3).sum() == 9 && quantity('1Gi').add(1).isGreaterThan(quantity('2e3'))",
        "semver('1.2.3').major() == 1 && {'a': [1]}.a[0] == int('1') && pod.name.substring(0, 1) != ''",
    ],
    tokens: &[
        "pod",
        "node.labels",
        "x",
        "null",
        "[]",
        "{}",
        "1u",
        "1.5",
        "b'a'",
        "'é'",
        "(",
        ")",
        "!",
        "-",
        "?",
        ".size()",
        ".sort()",
        ".map(x, [x, x])",
        "[0]",
        " + 1",
        "\n",
        "has",
        "cel.bind",
        "exists",
    ],
};

#[test]
fn fuzzed_expressions_are_refused_with_a_reason_or_run() {
    let registry = Registry::default();
    CEL.fuzz(500, |input| {
        // The API refuses an empty or very long expression before the checker sees it.
        let expression = format!("{:.1000} ", String::from_utf8_lossy(input));
        let filter = json!({"name": "own", "expression": expression, "message": "node(s) said no"});
        let ruled = profile().enabling("Rules").configuring("Rules", json!({"filters": [filter]}));
        if let Err(error) = registry.check(&resolve(&ruled, &registry)) {
            let error = error.to_string();
            let is_explained = error.contains(", column ") || error.contains("it may cost");
            assert!(is_explained && !error.contains("cannot be parsed"), "{error}");
            return false;
        }
        let mut cluster = given(ruled, [node("a").labelled("tier=gold")]);
        cluster.when(pod("p").labelled("tier=gold"));
        match cluster.message("p") {
            // These are the words for a panic in the interpreter.
            Some(message) => assert!(!message.contains("cannot be evaluated"), "{message}"),
            None => _ = cluster.then(BoundTo("a")),
        }
        true
    });
}
