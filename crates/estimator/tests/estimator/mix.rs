use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{GIB, Name, Pod, PodGroup, PodShape, Price, Resources, SpreadConstraint};
use estimator::{Mix, MixRequest, Offer, Quota, RunnerUp, cheapest_mix};
use scheduling::{Scheduler, Snapshot};

use crate::fixtures::{app, node, pod_count, replicas, shape, template, term};

fn offer(group: &str, cores: i64, price: f64) -> Offer {
    Offer::new(group, template(cores, "a"), Price::per_hour(price), 100)
}

fn in_zone(zone: &str) -> Offer {
    Offer::new(zone, template(4, zone), None, 100)
}

fn zone_spread(cpu: i64) -> PodShape {
    PodShape { spread: vec![SpreadConstraint::even(ZONE_LABEL, app("web"))], ..shape("web", cpu) }
}

/// Adds the mix's nodes, and returns the pods with the nodes planned for them.
fn deliver(snapshot: &mut Snapshot, offers: &[Offer], mix: &Mix) -> Vec<(Name, Arc<Pod>)> {
    let mut planned = mix.on_old_nodes.clone();
    for purchase in &mix.purchases {
        for (index, pods) in purchase.nodes.iter().enumerate() {
            let name = Name::from(format!("new-{}-{index}", purchase.offer));
            snapshot.add_from_template(&offers[purchase.offer].template, name.clone());
            planned.extend(pods.iter().flat_map(|group| group.iter()).map(|pod| (name.clone(), pod.clone())));
        }
    }
    planned
}

/// The mix, after seeing that it keeps its limits, accounts for each pod, and passes the filters in some order.
fn checked(snapshot: &mut Snapshot, request: &MixRequest) -> Mix {
    let mix = cheapest_mix(snapshot, request);
    for purchase in &mix.purchases {
        let (offer, count) = (&request.offers[purchase.offer], purchase.nodes.len() as u32);
        assert!(count == offer.max_nodes || (count < offer.max_nodes && !offer.all_or_nothing));
        assert!(offer.all_or_nothing || purchase.nodes.iter().all(|pods| !pods.is_empty()));
    }
    for quota in request.quotas {
        let used = mix.purchases.iter().map(|bought| quota.per_node[bought.offer] * bought.nodes.len() as i64);
        assert!(used.sum::<i64>() <= quota.left);
    }
    let mut fork = snapshot.fork();
    let mut planned = deliver(&mut fork, request.offers, &mix);
    assert_eq!(planned.len() + pod_count(&mix.unplaced), pod_count(request.pods));
    while !planned.is_empty() {
        let before = planned.len();
        planned.retain(|(node, pod)| fork.check(pod, node).map(|()| fork.add_pod(pod.clone(), node)).is_err());
        assert!(planned.len() < before, "the filters refuse {} on {}", planned[0].1.name, planned[0].0);
    }
    mix
}

/// The nodes bought, as `group=count`, and how many pods were left out.
fn buy(snapshot: &mut Snapshot, pods: &[PodGroup], offers: &[Offer], quotas: &[Quota]) -> (String, usize) {
    let mix = checked(snapshot, &MixRequest { pods, offers, quotas, steered: false });
    let bought = mix.purchases.iter().map(|bought| format!("{}={}", offers[bought.offer].group, bought.nodes.len()));
    (bought.collect::<Vec<_>>().join(" "), pod_count(&mix.unplaced))
}

fn buy_all(workloads: impl IntoIterator<Item = (PodShape, usize)>, offers: &[Offer]) -> String {
    let (bought, unplaced) = buy(&mut Snapshot::default(), &replicas(workloads), offers, &[]);
    assert_eq!(unplaced, 0);
    bought
}

#[test]
fn two_groups_together_beat_either_alone() {
    let (pods, offers) = (replicas([(shape("web", 4000), 9)]), [offer("small", 4, 0.25), offer("large", 16, 0.75)]);
    let mix =
        checked(&mut Snapshot::default(), &MixRequest { pods: &pods, offers: &offers, quotas: &[], steered: false });
    assert_eq!(mix.price, Price::per_hour(1.75));
    assert!(matches!(mix.runner_up, Some(RunnerUp { price, .. }) if price == Price::per_hour(2.25)));
}

#[test]
fn nothing_to_place_or_nothing_on_offer_buys_nothing() {
    assert_eq!(buy_all([], &[offer("a", 4, 1.0)]), "");
    let pods = replicas([(shape("huge", 9000), 2)]);
    assert_eq!(buy(&mut Snapshot::default(), &pods, &[], &[]), (String::new(), 2));
    assert_eq!(buy(&mut Snapshot::default(), &pods, &[offer("a", 4, 1.0)], &[]), (String::new(), 2));
}

#[test]
fn without_prices_accelerators_are_dear() {
    let with = |count| {
        let mut template = template(4, "a");
        template.node.allocatable.set("example.com/accelerator", count);
        Offer::new(format!("x{count}"), template, None, 9)
    };
    let mut needy = shape("infer", 100);
    needy.requests.set("example.com/accelerator", 1);
    assert_eq!(buy_all([(needy, 1)], &[with(8), with(0), with(1)]), "x1=1");
    assert_eq!(buy_all([(shape("web", 100), 1)], &[with(8), with(1), with(0)]), "x0=1");
}

#[test]
fn a_price_is_never_compared_with_an_estimate() {
    let offers = [offer("priced", 32, 0.001), Offer { price: None, ..offer("unpriced", 4, 0.0) }];
    assert_eq!(buy_all([(shape("web", 1000), 1)], &offers), "unpriced=1");
}

#[test]
fn free_nodes_are_not_bought_beyond_need() {
    assert_eq!(buy_all([(shape("web", 1000), 5), (shape("job", 500), 2)], &[offer("free", 4, 0.0)]), "free=2");
}

#[test]
fn a_full_group_spills_into_the_next_cheapest() {
    let offers = [offer("dear", 4, 3.0), Offer { max_nodes: 2, ..offer("cheap", 4, 1.0) }, offer("fair", 4, 2.0)];
    assert_eq!(buy_all([(shape("web", 3000), 5)], &offers), "cheap=2 fair=3");
}

#[test]
fn a_limit_on_nodes_is_spent_on_the_ones_that_hold_most() {
    let (pods, offers) = (replicas([(shape("web", 4000), 10)]), [offer("small", 4, 0.2), offer("large", 16, 1.0)]);
    let nodes = Quota { left: 2, per_node: vec![1, 1] };
    assert_eq!(buy(&mut Snapshot::default(), &pods, &offers, &[nodes]), ("large=2".into(), 2));
}

#[test]
fn an_all_or_nothing_group_is_bought_whole_and_only_when_that_pays() {
    let offers = [Offer { max_nodes: 4, all_or_nothing: true, ..offer("slice", 4, 0.5) }, offer("single", 4, 1.0)];
    assert_eq!(buy_all([(shape("train", 3000), 1)], &offers), "single=1");
    assert_eq!(buy_all([(shape("train", 3000), 3)], &offers), "slice=4");
    assert_eq!(buy_all([(shape("train", 3000), 5)], &offers), "slice=4 single=1");
}

#[test]
fn similar_groups_are_evened_out() {
    let similar = |zone, size| Offer { size, similar: vec![0, 1, 2], ..in_zone(zone) };
    assert_eq!(buy_all([(shape("web", 3000), 7)], &[similar("a", 3), similar("b", 1), similar("c", 1)]), "a=1 b=3 c=3");
}

#[test]
fn a_zone_spread_is_solved_in_one_go() {
    assert_eq!(buy_all([(zone_spread(3000), 40)], &[in_zone("a"), in_zone("b")]), "a=20 b=20");
}

#[test]
fn a_zone_with_room_gets_no_node() {
    let mut snapshot = Snapshot::default();
    snapshot.set_node(Arc::new(node("roomy", 64, "a")));
    snapshot.set_node(Arc::new(node("full", 0, "b")));
    let pods = replicas([(zone_spread(3000), 10)]);
    assert_eq!(buy(&mut snapshot, &pods, &[in_zone("a"), in_zone("b")], &[]), ("b=5".into(), 0));
}

#[test]
fn anti_affinity_over_zones_leaves_out_the_pods_beyond_their_number() {
    let pods = replicas([(PodShape { anti_affinity: vec![term(ZONE_LABEL, "db")], ..shape("db", 100) }, 3)]);
    assert_eq!(buy(&mut Snapshot::default(), &pods, &[in_zone("a"), in_zone("b")], &[]), ("a=1 b=1".into(), 1));
}

#[test]
fn pods_that_keep_apart_get_small_nodes_and_share_them_with_others() {
    let apart = PodShape { anti_affinity: vec![term(HOSTNAME_LABEL, "db")], ..shape("db", 1000) };
    let offers = [offer("large", 32, 7.0), offer("small", 4, 1.0)];
    assert_eq!(buy_all([(apart, 10), (shape("web", 3000), 10)], &offers), "small=10");
}

#[test]
fn a_pod_follows_another_that_is_pending_too() {
    for key in [HOSTNAME_LABEL, ZONE_LABEL] {
        let follower = PodShape { affinity: vec![term(key, "cache")], ..shape("web", 2000) };
        assert_eq!(buy_all([(follower, 1), (shape("cache", 100), 1)], &[in_zone("a"), in_zone("b")]), "a=1");
    }
}

#[test]
fn random_requests_get_valid_mixes() {
    for seed in 0..150 {
        let mut chance = fastrand::Rng::with_seed(seed);
        let workload = |index: usize| {
            let (name, other) = (format!("w{index}"), format!("w{}", chance.usize(..3)));
            let mut shape = shape(&name, 100 * chance.i64(0..40));
            let key = [HOSTNAME_LABEL, ZONE_LABEL][chance.usize(..2)];
            match chance.u8(..6) {
                0 => shape.spread.push(SpreadConstraint::even(key, app(&name))),
                1 => shape.anti_affinity.push(term(key, &other)),
                2 => shape.affinity.push(term(key, &other)),
                3 => shape.node_selector.set(ZONE_LABEL, "a"),
                _ => {}
            }
            (shape, chance.usize(1..6))
        };
        let pods = replicas((0..3).map(workload));
        let offer = |index: usize| Offer {
            all_or_nothing: chance.u8(..8) == 0,
            similar: vec![chance.usize(..3)],
            ..Offer::new(format!("g{index}"), template(chance.i64(1..9), ["a", "b"][index % 2]), None, chance.u32(..6))
        };
        let offers: Vec<_> = (0..3).map(offer).collect();
        let quotas = [Quota { left: chance.i64(0..12), per_node: vec![1; 3] }];
        let mut snapshot = Snapshot::default();
        snapshot.set_node(Arc::new(node("old", chance.i64(0..3), "b")));
        checked(&mut snapshot, &MixRequest { pods: &pods, offers: &offers, quotas: &quotas, steered: seed % 4 > 0 });
    }
}

#[test]
fn only_a_steered_mix_counts_on_pods_going_where_they_fit_best() {
    let sized = |name, cpu| PodShape { requests: Resources::new(cpu, GIB), ..shape(name, 0) };
    let pods = replicas([(sized("small", 1000), 2), (sized("large", 3000), 2)]);
    let offers = [offer("four", 4, 1.0), offer("eight", 8, 2.05)];
    let stranded_by_price: BTreeMap<_, _> = [true, false]
        .map(|steered| {
            let mut snapshot = Snapshot::default();
            let mix = checked(&mut snapshot, &MixRequest { pods: &pods, offers: &offers, quotas: &[], steered });
            // The first node is ready alone for a while, and takes both small pods.
            deliver(&mut snapshot, &offers, &mix);
            let first = snapshot.nodes().next().unwrap().node().name.clone();
            pods[0].iter().for_each(|pod| snapshot.add_pod(pod.clone(), &first));
            let mut scheduler = Scheduler::new(0);
            let stranded = |pod: &&Arc<Pod>| {
                scheduler.choose(&mut snapshot, pod).map(|node| snapshot.add_pod(Arc::clone(pod), &node)).is_none()
            };
            (mix.price.unwrap().to_string(), pods[1].iter().filter(stranded).count())
        })
        .into();
    assert_eq!(stranded_by_price, [("2.0000/h".into(), 1), ("2.0500/h".into(), 0)].into());
}
