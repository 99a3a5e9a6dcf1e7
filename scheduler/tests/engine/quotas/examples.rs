//! What the users of other schedulers have reported, and worked examples of fair sharing.

use super::*;

fn cpus(name: &str, cpu: &str) -> Manifest {
    pod(name).requesting(&format!("cpu={cpu}"))
}

#[test]
fn two_teams_do_not_reclaim_from_each_other_for_ever() {
    let queues = ["a", "b"].map(|team| queue(team).guaranteed("cpu=5"));
    let mut teams = Teams::new(queues.into_iter().chain([node("n").with("cpu=11")]));
    teams.add(5, cpus("a/early", "2")).settle(0, &[5]);
    teams.add(5, cpus("b/late", "2")).settle(2, &[3, 2]).run(600).settle(2, &[3, 2]);
}

#[test]
fn a_borrower_evicts_nobody_who_would_then_have_the_lower_share() {
    let queues = [("a", "150m"), ("b", "150m"), ("c", "0")];
    let queues = queues.map(|(team, cpu)| queue(team).guaranteed(format!("cpu={cpu}")));
    let mut teams = Teams::new(queues.into_iter().chain([node("n").with("cpu=300m")]));
    teams.add(1, cpus("a/large", "250m")).add(1, cpus("c/small", "50m")).settle(0, &[1, 1]);
    teams.add(1, cpus("a/more", "50m")).settle(0, &[1, 1, 0]);
}

#[test]
fn of_several_gangs_only_the_one_within_its_share_evicts_and_only_once() {
    let mut teams = Teams::new([queue("a").guaranteed(0), queue("b"), gpu_node("n", 8)]);
    (0..4).for_each(|at| _ = teams.add_gang(2, job(&format!("a/pair{at}"), 1)));
    teams.settle(0, &[2; 4]);
    [6, 5, 4, 3]
        .into_iter()
        .for_each(|size| _ = teams.add_gang(size, job(&format!("b/of{size}"), 1)));
    teams.run(600).settle(4, &[2, 2, 0, 0, 0, 0, 4, 0]);
}

#[test]
fn a_pod_that_no_eviction_can_place_evicts_nobody_and_holds_no_quota() {
    let mut objects = vec![queue("a").guaranteed(32).limited(32)];
    for name in ["n0", "n1", "n2", "n3"] {
        objects.extend([
            gpu_node(name, 8),
            job(&format!("a/high-{name}"), 6).priority(9).running(name, 0),
        ]);
        objects.extend((0..2).map(|at| job(&format!("a/low{at}-{name}"), 1).running(name, 0)));
    }
    let mut teams = Teams::new(objects);
    teams.add(1, job("a/whole", 8).priority(9)).settle(0, &[0]);
    teams.add(1, job("a/one", 1).priority(9)).settle(1, &[0, 1]);
}

#[test]
fn a_pod_that_fits_the_quota_but_no_node_blocks_nobody() {
    let nodes = [node("small").with("cpu=1"), node("large").with("cpu=2")];
    given(profile(), nodes.into_iter().chain([queue("a").guaranteed("cpu=3").limited("cpu=3")]))
        .apply([cpus("a/first", "500m").on("small"), cpus("a/second", "1").on("large")])
        .when(cpus("a/third", "1500m"))
        .then(Pending("2 Insufficient cpu"))
        .when(cpus("a/fourth", "500m"))
        .then(Bound);
}

#[test]
fn a_guarantee_of_gpus_reclaims_the_cpu_that_they_need() {
    let mut teams = Teams::new([queue("a").guaranteed(1), queue("b"), gpu_node("n", 1)]);
    teams.add(8, cpus("b/filler", "8")).settle(0, &[8]);
    teams.add(1, job("a/train", 1).requesting("cpu=2")).settle(1, &[7, 1]);
}

#[test]
fn guarantees_are_taken_back_on_a_full_cluster() {
    for (guarantees, gpus, (held, size), (wanted, wanted_size), evictions, running) in [
        ([4, 1], 5, (5, 1), (1, 1), 1, [4, 1]),
        // A pod astride its guarantee is borrowed.
        ([2, 2], 4, (1, 3), (1, 2), 1, [0, 1]),
        // Reclaiming goes on past the guarantee, until the shares are equal.
        ([1, 1], 8, (8, 1), (8, 1), 4, [4, 4]),
        ([5, 5], 12, (10, 1), (10, 1), 4, [6, 6]),
        // The guarantees exceed the cluster.
        ([6, 4], 7, (7, 1), (4, 1), 1, [6, 1]),
    ] {
        let queues = [queue("a").guaranteed(guarantees[0]), queue("b").guaranteed(guarantees[1])];
        let mut teams = Teams::new(queues.into_iter().chain([gpu_node("n", gpus)]));
        teams.add(held, job("a/first", size)).settle(0, &[held]);
        teams.add(wanted, job("b/second", wanted_size)).run(600).settle(evictions, &running);
    }
}

#[test]
fn a_borrower_does_not_cut_into_a_guarantee() {
    let running = [("b/six", 6), ("b/five", 5), ("b/two", 2)].into_iter().zip(0..);
    let running = running.map(|((name, gpus), since)| job(name, gpus).running("n", since));
    let mut cluster = given(profile(), [queue("a"), queue("b").guaranteed(11), gpu_node("n", 13)]);
    cluster.apply(running).when(job("a/p", 4)).then(Pending("Insufficient"));
    assert_eq!(cluster.server.evicted, [""; 0]);
}

#[test]
fn pods_that_fit_no_node_move_nobody() {
    let queues = ["a", "b", "c"].map(|team| queue(team).guaranteed(1));
    let mut teams = Teams::new(queues.into_iter().chain([gpu_node("n", 8)]));
    teams
        .add(8, job("a/first", 1))
        .add(20, job("c/stuck", 1).selecting("no=where"))
        .settle(0, &[8, 0]);
    teams.add(8, job("b/second", 1)).settle(4, &[4, 0, 4]);
}

#[test]
fn room_for_ten_breaks_one_gang_of_ten_and_takes_it_whole() {
    let nodes = (0..10).map(|at| gpu_node(&format!("n{at}"), 10));
    let mut teams = Teams::new(nodes.chain([queue("a"), queue("b").guaranteed(10)]));
    (0..10).for_each(|at| _ = teams.add_gang(10, job(&format!("a/gang{at}"), 1)));
    teams.settle(0, &[10; 10]).add(10, job("b/single", 1)).run(60);

    let evicted = &teams.cluster.server.evicted;
    assert!(
        evicted.len() == 10 && evicted.iter().all(|it| it[..5] == evicted[0][..5]),
        "{evicted:?}"
    );
    assert_eq!(teams.pods_of("single").filter_map(Manifest::node_name).count(), 10);
}

#[test]
fn an_elastic_gang_loses_only_what_is_needed() {
    let objects = [queue("a"), queue("b").guaranteed(1), gpu_node("n", 11), group("a/elastic", 1)];
    let mut teams = Teams::new(objects);
    teams.add(11, job("a/elastic", 1).in_gang("elastic")).settle(0, &[11]);
    teams.add(1, job("b/one", 1)).settle(1, &[10, 1]);
}

#[test]
fn a_gang_reclaims_only_when_all_of_it_then_fits() {
    let mut teams =
        Teams::new([queue("a").guaranteed(2), queue("b").guaranteed(3), gpu_node("n0", 4)]);
    teams.add(4, job("a/running", 1)).settle(0, &[4]);
    teams.add_gang(3, job("b/train", 1)).settle(0, &[4, 0]);
    teams.cluster.apply([gpu_node("n1", 1)]);
    teams.settle(2, &[2, 3]);
}

#[test]
fn a_waiting_pod_keeps_no_room_idle() {
    let objects = [queue("a").guaranteed("cpu=200m"), queue("b"), node("n").with("cpu=200m")];
    let mut teams = Teams::new(objects);
    teams.add(1, cpus("a/runs", "100m")).add(1, cpus("a/waits", "200m")).settle(0, &[1, 0]);
    teams.add(1, cpus("b/borrows", "100m")).settle(0, &[1, 0, 1]);
}

#[test]
fn dominant_shares_end_equal() {
    let mut teams = Teams::new([queue("a"), queue("b"), node("n").with("cpu=9,memory=18Gi")]);
    teams.add(6, pod("a/tall").requesting("cpu=1,memory=4Gi"));
    teams.add(6, pod("b/wide").requesting("cpu=3,memory=1Gi")).settle(0, &[3, 2]);
}

#[test]
fn what_is_left_over_goes_by_weight() {
    for (gpus, demand, weights, limit, running) in [
        (8, 6, [1, 3], 99, [3, 5]),
        (15, 6, [1, 3], 99, [6, 6]),
        (12, 6, [1, 3], 5, [5, 6]),
        (11, 6, [1, 1], 99, [6, 5]),
        // The lowest share is served pod by pod, which rounds in favour of the lighter queue.
        (11, 10, [1, 4], 99, [4, 7]),
    ] {
        let [a, b] = [("a", weights[0]), ("b", weights[1])]
            .map(|(it, w)| queue(it).guaranteed(2).weighing(w));
        let mut teams = Teams::new([a.limited(limit), b, gpu_node("n", gpus)]);
        teams.add(demand, job("a/light", 1)).add(demand, job("b/heavy", 1)).settle(0, &running);
    }
}

#[test]
fn the_share_is_that_of_the_most_borrowed_resource() {
    let queues = [
        queue("a").guaranteed(format!("cpu=2,{GPU}=5")),
        queue("b").guaranteed(format!("cpu=8,{GPU}=5")),
    ];
    let mut cluster =
        given(profile(), queues.into_iter().chain([gpu_node("n", 10).with("cpu=10")]));
    cluster.when(job("a/p", 7).requesting("cpu=3")).then(Bound);
    assert_eq!(cluster.queue_status("a")["share"], "0.200");
}

#[test]
fn an_idle_guarantee_is_lent_up_to_the_borrowers_limit() {
    for (limit, running) in [("cpu=99", 21), ("cpu=10", 10)] {
        let queues =
            [queue("a").guaranteed("cpu=9").limited(limit), queue("b").guaranteed("cpu=12")];
        let mut teams = Teams::new(queues.into_iter().chain([node("n").with("cpu=21")]));
        teams.add(30, cpus("a/p", "1")).settle(0, &[running]);
    }
}

#[test]
fn a_queue_gets_its_guarantee_back_from_one_at_its_limit() {
    let queues = [queue("a").guaranteed(4).limited(6), queue("b").guaranteed(6).limited(8)];
    let mut teams = Teams::new(queues.into_iter().chain([gpu_node("n", 10)]));
    teams.add(6, job("a/first", 1)).add(3, job("b/second", 1)).settle(0, &[6, 3]);
    teams.add(3, job("b/more", 1)).settle(2, &[4, 3, 3]);
}
