use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::quantity::Quantity;

const THING: &[Variable] = &[Variable {
    name: "thing",
    fields: &[
        Field { name: "name", lengths: &[], text: 63 },
        Field { name: "groups", lengths: &[32, 32], text: 64 },
    ],
}];

const OUT_OF_STEPS: &str = "the expression needs more than 2500000 steps";

fn thing() -> Value {
    let gpu = Value::map([
        ("model", "a100".into()),
        ("cores", 108.into()),
        ("ecc", true.into()),
        ("memory", "40Gi".parse::<Quantity>().unwrap().into()),
        ("driver", Value::version("1.2.3+build").unwrap()),
    ]);
    let groups = Value::map_or([("gpu", gpu)], Value::map([]));
    Value::map([("name", "first".into()), ("groups", groups)])
}

fn run(source: &str) -> Result<bool, String> {
    let expression = Expression::compile(source, THING).map_err(|error| error.to_string())?;
    expression.holds(&[("thing", &thing())]).0.map_err(|error| error.to_string())
}

#[test]
fn the_language_is_that_of_kubernetes() {
    for truth in [
        "thing.groups['gpu'].model == 'a100' && thing.groups.gpu.ecc",
        "thing.groups.gpu.cores > 100.5 && thing.groups.gpu.cores < 200u",
        "size(thing.groups['other']) == 0 && !('other' in thing.groups) && 'gpu' in thing.groups",
        "has(thing.groups.gpu.model) && !has(thing.groups.other.model)",
        "thing.groups.gpu.?colour.orValue('grey') == 'grey'",
        "thing.groups.gpu[?'cores'].optMap(n, n + 1).value() == 109",
        "thing.groups.gpu.colour == 'red' || true",
        "thing.groups.other == {} && thing.groups.gpu != thing.groups.other",
        "thing.groups.gpu.map(k, k) == ['cores', 'driver', 'ecc', 'memory', 'model']",
        "cel.bind(g, thing.groups.gpu, cel.bind(n, g.cores, n == 108 && g.ecc))",
        "cel.bind(t, thing, t.name == 'first') && cel.bind(thing, {'a': 1}, thing.a == 1)",
        "thing.groups.exists(d, group, group.exists(k, v, k == 'cores' && v == 108))",
        "[5, 6].all(i, v, v == i + 5) && ![5, 6].all(i, v, v == 5)",
        "[5, 6].existsOne(i, v, v > 5) && ![5, 6].existsOne(i, v, v > 4)",
        "[5, 6].transformList(i, v, i * v) == [0, 6]",
        "thing.groups.gpu.memory == quantity('40960Mi')",
        "thing.groups.gpu.memory.compareTo(quantity('40G')) == 1",
        "quantity('1').isGreaterThan(quantity('999m')) && quantity('-1').isLessThan(quantity('0'))",
        "quantity('1k').add(5).sub(quantity('10')).add(quantity('1')).sub(1).asInteger() == 995",
        "!quantity('1.5').isInteger() && quantity('1.5').asApproximateFloat() == 1.5",
        "quantity('-2').sign() == -1 && isQuantity('2Gi') && !isQuantity('2GB')",
        "thing.groups.gpu.driver == semver('1.2.3')",
        "semver('1.10.0').isGreaterThan(semver('1.9.0'))",
        "semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))",
        "cel.bind(v, thing.groups.gpu.driver, [v.major(), v.minor(), v.patch()]) == [1, 2, 3]",
        "!isSemver('v1.2') && isSemver('v1.2', true)",
        "semver('v01.2', true).compareTo(semver('1.2.0')) == 0",
        "thing.name.matches('^f.*t$') && !matches(thing.name, '^x')",
        "'a1b22'.find('[0-9]+') == '1' && 'a1b22'.findAll('[0-9]+') == ['1', '22']",
        "'A-b'.lowerAscii().replace('-', ' ').split(' ').join('/') == 'a/b'",
        "sets.contains([1, 2], [2]) && !sets.intersects([1], [2]) && sets.equivalent([1, 1], [1])",
        "[2, 1, 2].min() == 1 && [2, 3].max() == 3 && [2, 3].sum() == 5 && [1, 2].isSorted()",
        "[2, 1, 2].indexOf(2) == 0 && [2, 1, 2].lastIndexOf(2) == 2 && [1].indexOf(3) == -1",
        "[2, 1, 2].distinct().sort() == [1, 2] && [1, 2].sortBy(n, -n) == [2, 1]",
        "math.greatest(1, 2) == 2 && math.abs(-1) == 1 && type(thing.name) == string",
    ] {
        assert_eq!(run(truth), Ok(true), "{truth}");
        assert_eq!(run(&format!("!({truth})")), Ok(false), "{truth}");
    }
}

#[test]
fn an_error_says_where_and_why() {
    for (source, error) in [
        ("thing.name ==", "line 1, column 14: Syntax error"),
        ("true &&\n  think.name == 'a'", "line 2, column 3: nothing is named \"think\""),
        ("'é' == think", "line 1, column 8: nothing is named \"think\""),
        ("thing.nmae == 'a'", "line 1, column 6: thing has no field \"nmae\""),
        ("url('a') == 1", "line 1, column 4: no function is named \"url\""),
        ("cel.bind(a, 1, true) && a == 1", "line 1, column 25: nothing is named \"a\""),
        ("cel.bind(1, 1, true)", "line 1, column 10: a variable's name must be"),
        ("Thing{a: 1} == 1", "line 1, column 6: objects cannot be constructed"),
        ("thing.groups.gpu.colour == 'red'", "no such key: colour"),
        ("thing.name", "the result is of type string, not bool"),
        ("quantity('1GB').isInteger()", "quantity: \"1GB\" is not a quantity"),
        ("semver('1').major() == 1", "semver: \"1\" is not a version"),
        ("'a'.matches('(')", "pattern: regex parse error"),
        ("['a', 'b'].sum() == 'ab'", "found no matching overload for 'sum'"),
    ] {
        let outcome = run(source);
        assert!(outcome.as_ref().is_err_and(|it| it.starts_with(error)), "{source}: {outcome:?}");
    }
}

#[test]
fn patterns_mean_what_they_mean_in_go() {
    for (pattern, matching, other) in [
        (r"^\w{1,63}$", "a100_x", "caf\u{e9}"),
        (r"^\pL{1,63}$", "caf\u{e9}", "a1"),
        (r"^\d+$", "42", "\u{664}\u{662}"),
        (r"^\s$", " ", "\u{a0}"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[^\W\d]$", "a", "1"),
        (r"\bx", "\u{e9}x", "ax"),
        (r"^\Qa.b*\E+$", "a.b**", "axb"),
        (r"^\101\x42\x{43}$", "ABC", "abc"),
        (r"^\p{^Greek}\pL$", "a\u{3b1}", "\u{3b1}a"),
        (r"^[\pN-x]$", "-", "a"),
        (r"^\<a\>$", "<a>", "a"),
        (r"^a{,2}b{2}{x$", "a{,2}bb{x", "abb{x"),
        (r"^[a&&b]$", "&", "c"),
        (r"^[[a]$", "[", "b"),
        (r"^[]a-c-]$", "]", "d"),
        (r"^[+--]$", ",", "a"),
        (r"(?i)^[[:upper:]]\.$", "a.", "1."),
    ] {
        // The second form is computed, and so is not compiled with the expression.
        for written in [format!("r'{pattern}'"), format!("'' + r'{pattern}'")] {
            let source =
                format!("'{matching}'.matches({written}) && !'{other}'.matches({written})");
            assert_eq!(run(&source), Ok(true), "{source}");
        }
    }
}

#[test]
fn the_patterns_of_one_expression_share_a_limit() {
    let any_of = |count: usize, prefix: &str| {
        let each = (0..count).map(|at| format!(r"'a'.matches({prefix}r'{at}\pL{{20}}')"));
        run(&each.collect::<Vec<_>>().join(" || "))
    };
    for prefix in ["", "'' + "] {
        assert_eq!(any_of(2, prefix), Ok(false));
        assert!(any_of(30, prefix).unwrap_err().ends_with(OUT_OF_STEPS));
    }
}

fn numbers(count: usize) -> String {
    format!("{:?}", Vec::from_iter(0..count))
}

#[test]
fn what_takes_too_many_steps_fails_even_where_errors_are_absorbed() {
    let (list, text) = (numbers(200), "a".repeat(3000));
    for source in [
        format!("{list}.all(x, {list}.all(y, x + y >= 0)) || true"),
        format!("{list}.exists(x, thing.name.matches('(.?){{1000}}x')) || true"),
        format!("'{text}'.findAll('.*b|a').size() > 0"),
        format!("'a'.matches(r'(?i){}')", r"\p{Any}".repeat(9)),
        format!("'a'.matches(r'(?i){}')", r"[\W-]".repeat(9)),
        "'a'.matches('((.?){100}){1000}')".into(),
    ] {
        let outcome = run(&source);
        assert!(outcome.as_ref().is_err_and(|it| it.ends_with(OUT_OF_STEPS)), "{outcome:?}");
    }
    assert_eq!(run(&format!("'aaaaaaaaa'.matches(r'(?i){}')", r"[\s\S]".repeat(9))), Ok(true));
}

#[test]
fn an_evaluation_is_charged_for_the_rounds_that_it_runs_and_not_for_its_worst_case() {
    let steps = |group: &str| {
        let source = format!("thing.groups.{group}.all(x, thing.groups.{group}.all(y, y != ''))");
        Expression::compile(&source, THING).unwrap().holds(&[("thing", &thing())]).1
    };
    let (no_rounds, thirty_rounds) = (steps("other"), steps("gpu"));
    assert!(
        no_rounds < 200 && (1000..4000).contains(&thirty_rounds),
        "{no_rounds} {thirty_rounds}"
    );
}

#[test]
fn what_could_run_or_grow_without_bound_is_refused() {
    let nest = |open: &str, middle: &str, close: &str, times: usize| {
        format!("{}{middle}{}", open.repeat(times), close.repeat(times))
    };
    let from_a = |body: String| format!("cel.bind(a, 'aaaaaaaaaaaaaaaa', {body})");
    for (source, cause) in [
        (nest("thing.groups.all(x, ", "true", ")", 5), "may cost more"),
        (nest("[0,1,2,3,4,5,6,7,8,9].map(x, ", "x", ")", 7), "may cost more"),
        (from_a(nest("cel.bind(a, a+a+a+a+a+a+a+a, ", "a == ''", ")", 9)), "may cost more"),
        (from_a(nest("cel.bind(a, [a,a,a,a,a,a,a,a], ", "a == []", ")", 9)), "may cost more"),
        (from_a(nest("cel.bind(a, a.replace('a', a), ", "a == ''", ")", 4)), "may cost more"),
        (from_a(nest("a.split('').all(x, ", "true", ")", 6)), "may cost more"),
        ("lists.range(1000000).all(x, true)".into(), "nothing is named"),
        (nest("(", "true", ")", 2000), "ecursion"),
        (nest("[", "true", "]", 2000), "ecursion"),
        (nest("", "1", "+1", 2000), "ecursion"),
        (nest("", "thing", ".a", 2000), "ecursion"),
        (nest("true?true:", "true", "", 900), "ecursion"),
        (nest("[1].all(i, v, ", "true", ")", 13), "nested too deeply"),
        (nest("1,", "1", "", 2048), "more than 4096 words and signs"),
        (nest(" ", "true", "", MAX_LENGTH), "longer than"),
    ] {
        let outcome = run(&source);
        assert!(outcome.as_ref().is_err_and(|it| it.contains(cause)), "{source:.80}: {outcome:?}");
    }
}

#[test]
fn the_deepest_expressions_fit_a_threads_stack() {
    for (open, close, times) in [("(", ")", 30), ("[1].all(i, v, ", ")", 9), ("dyn(", ")", 30)] {
        assert_eq!(run(&format!("{}true{}", open.repeat(times), close.repeat(times))), Ok(true));
    }
    assert_eq!(run(&vec!["thing.name == 'first'"; 200].join(" && ")), Ok(true));
}

fn any_expression() -> impl Strategy<Value = String> {
    let leaves = "thing;thing.groups;x;0;-1;9223372036854775807;-9223372036854775808;1u;1e308;'';\
                  'é1';b'a';null;true;[];{};quantity('9e99');semver('1.0.0');duration('1h');)";
    let forms = "A+B;A-B;A*B;A/B;A%B;-A;A<B;A==B;A in B;A[B];A[?B];A.?name;has(A.a);[A,?B];{A:B};\
                 A?B:B;A.map(x,B);A.all(i,x,B);cel.bind(x,A,B);A.substring(B);A.charAt(B);\
                 A.indexOf(B);A.split(B);A.slice(B,B);A.sort();A.sum();A.min();A.flatten(B);\
                 A.add(B);A.matches(B);int(A);string(A);timestamp(A);math.abs(A);A.asInteger()";
    let one_of = |list: &'static str| select(list.split(';').collect::<Vec<_>>());
    one_of(leaves).prop_map(String::from).prop_recursive(3, 8, 2, move |inner| {
        (one_of(forms), vec(inner, 2)).prop_map(|(form, parts)| {
            form.replace('A', &format!("({})", parts[0])).replace('B', &format!("({})", parts[1]))
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn no_expression_panics(source in any_expression()) {
        let error = run(&source).err().unwrap_or_default();
        prop_assert!(!error.contains("the expression cannot be"), "{error}");
    }
}
