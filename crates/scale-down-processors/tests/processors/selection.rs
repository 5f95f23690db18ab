use std::sync::Arc;
use std::time::Duration;

use core_types::UnremovableReason::{self, *};
use core_types::{GroupOptions, Node, NodeGroup, ProcessorError, Resources, Timestamp};
use scale_down_processors::{
    AtomicResizeFilteringProcessor, Candidate, CompositeScaleDownNodeProcessor, CompositeScaleDownSetProcessor,
    ScaleDownNodeProcessor, ScaleDownSetProcessor, Selection,
};

use crate::{NOW, pod};

fn nodes<const N: usize>(names: [&str; N]) -> [Arc<Node>; N] {
    names.map(|name| Arc::new(Node::new(name, Resources::default())))
}

fn group(id: &str, zero_or_max: bool) -> NodeGroup {
    NodeGroup {
        target: 2,
        options: GroupOptions { zero_or_max, ..GroupOptions::default() },
        ..NodeGroup::new(id, 0, 2)
    }
}

fn members<'a>(nodes: &'a [Arc<Node>], group: &'a NodeGroup) -> Vec<Candidate<'a>> {
    nodes.iter().map(|node| Candidate::new(node, Some(group))).collect()
}

#[track_caller]
fn assert_selects(selection: &Selection<'_>, accepted: &[&str], unremovable: &[(&str, UnremovableReason)]) {
    assert_eq!(selection.accepted.iter().map(|candidate| &*candidate.node.name).collect::<Vec<_>>(), accepted);
    assert_eq!(selection.unremovable.iter().map(|kept| (&*kept.node, kept.reason)).collect::<Vec<_>>(), unremovable);
}

/// A custom processor of either kind that treats the node `a` in some way.
#[derive(Clone, Copy)]
enum Custom {
    Refuses,
    Loses,
    Repeats,
    Invents,
    Fails,
}

impl Custom {
    fn answer(self, given: Vec<Candidate<'_>>) -> Result<Selection<'_>, ProcessorError> {
        let first = given[0];
        let mut selection = Selection::judging(given, |candidate| match &*candidate.node.name {
            "a" => Err(candidate.unremovable(NotUnneededOtherReason)),
            _ => Ok(()),
        });
        match self {
            Self::Refuses => {}
            Self::Loses => selection.unremovable.clear(),
            Self::Repeats => selection.accepted.push(first),
            Self::Invents => selection.unremovable[0].node = "stranger".into(),
            Self::Fails => return Err("no answer".into()),
        }
        Ok(selection)
    }
}

impl ScaleDownSetProcessor for Custom {
    fn filter_unremovable_nodes<'a>(
        &mut self,
        candidates: Vec<Candidate<'a>>,
        _: Timestamp,
    ) -> Result<Selection<'a>, ProcessorError> {
        self.answer(candidates)
    }
}

impl ScaleDownNodeProcessor for Custom {
    fn candidates<'a>(&mut self, nodes: Vec<Candidate<'a>>, _: Timestamp) -> Result<Selection<'a>, ProcessorError> {
        self.answer(nodes)
    }

    fn is_destination(&self, node: &Candidate<'_>) -> bool {
        node.node.name != "a"
    }
}

fn atomic(candidates: Vec<Candidate<'_>>) -> Selection<'_> {
    AtomicResizeFilteringProcessor.filter_unremovable_nodes(candidates, NOW).expect("it never fails")
}

#[test]
fn a_node_without_a_readable_group_stays() {
    let ([a, b], broken) = (nodes(["a", "b"]), NodeGroup { error: Some("timeout".into()), ..group("g", false) });
    let selection = atomic(vec![Candidate::new(&a, None), Candidate::new(&b, Some(&broken))]);
    assert_selects(&selection, &[], &[("a", NotAutoscaled), ("b", UnexpectedError)]);
}

#[test]
fn copies_of_a_group_are_one_group() {
    let ([a, b], first, second) = (nodes(["a", "b"]), group("g", true), group("g", true));
    assert_selects(
        &atomic(vec![Candidate::new(&a, Some(&first)), Candidate::new(&b, Some(&second))]),
        &["a", "b"],
        &[],
    );
}

#[test]
fn an_atomic_group_goes_when_all_its_registered_nodes_can() {
    let ([a], group) = (nodes(["a"]), group("g", true));
    let candidate = Candidate::new(&a, Some(&group));
    assert_selects(&atomic(vec![Candidate { group_nodes: 1, ..candidate }]), &["a"], &[]);
    assert_selects(&atomic(vec![candidate]), &[], &[("a", AtomicScaleDownFailed)]);
}

#[test]
fn a_node_listed_twice_counts_once() {
    let (twice, group) = (nodes(["a", "a"]), group("g", true));
    assert_selects(&atomic(members(&twice, &group)), &[], &[("a", AtomicScaleDownFailed)]);
    let selection = CompositeScaleDownSetProcessor::default().select(members(&twice, &group), NOW);
    assert_selects(&selection, &[], &[("a", AtomicScaleDownFailed)]);
}

#[test]
fn the_order_of_candidates_is_kept() {
    let nodes = nodes(["y0", "p0", "x0", "y1", "x1"]);
    let (x, y, plain) = (group("x", true), group("y", true), group("p", false));
    let candidates = nodes.iter().zip([&y, &plain, &x, &y, &x]).map(|(node, group)| Candidate::new(node, Some(group)));
    assert_selects(&atomic(candidates.collect()), &["y0", "p0", "x0", "y1", "x1"], &[]);
}

#[test]
fn each_processor_answers_only_for_what_it_was_given() {
    let (nodes, group) = (nodes(["a", "b"]), group("g", false));
    let mut composite = CompositeScaleDownSetProcessor::new(vec![Box::new(Custom::Refuses), Box::new(Custom::Refuses)]);
    assert_selects(&composite.select(members(&nodes, &group), NOW), &["b"], &[("a", NotUnneededOtherReason)]);
}

#[test]
fn no_order_of_processors_splits_an_atomic_group() {
    let (nodes, group) = (nodes(["a", "b"]), group("g", true));
    let mut composite =
        CompositeScaleDownSetProcessor::new(vec![Box::new(AtomicResizeFilteringProcessor), Box::new(Custom::Refuses)]);
    let selection = composite.select(members(&nodes, &group), NOW);
    assert_selects(&selection, &[], &[("a", NotUnneededOtherReason), ("b", AtomicScaleDownFailed)]);
}

#[test]
fn nothing_is_removed_when_a_processor_fails_or_miscounts() {
    let (nodes, group) = (nodes(["a", "b"]), group("g", false));
    for (custom, why) in [
        (Custom::Loses, "no verdict on the node a"),
        (Custom::Repeats, "the node a twice"),
        (Custom::Invents, "the node stranger, which it was not given"),
        (Custom::Fails, "Custom failed: no answer"),
    ] {
        for selection in [
            CompositeScaleDownSetProcessor::new(vec![Box::new(custom)]).select(members(&nodes, &group), NOW),
            CompositeScaleDownNodeProcessor::new(vec![Box::new(custom)]).select(members(&nodes, &group), NOW),
        ] {
            assert_selects(&selection, &[], &[("a", UnexpectedError), ("b", UnexpectedError)]);
            assert!(selection.unremovable[0].detail.contains(why), "{}", selection.unremovable[0].detail);
        }
    }
}

#[test]
fn nodes_that_cannot_go_are_left_out_with_a_reason() {
    let [stray, smallest, held, cooling, cooled] = nodes(["stray", "smallest", "held", "cooling", "cooled"]);
    let unreadable = Arc::new(Node { unreadable: Some("bad quantity".into()), ..stray.renamed("unreadable") });
    let plain = group("g", false);
    let at_minimum = NodeGroup { min: 2, ..plain.clone() };
    let on_hold = NodeGroup { hold: Some("rollout".into()), ..plain.clone() };
    let cooldown = |node, until| Candidate { group_cooldown_until: Some(until), ..Candidate::new(node, Some(&plain)) };
    let candidates = vec![
        Candidate::new(&stray, None),
        Candidate::new(&unreadable, Some(&plain)),
        Candidate::new(&smallest, Some(&at_minimum)),
        Candidate::new(&held, Some(&on_hold)),
        cooldown(&cooling, NOW + Duration::from_secs(1)),
        cooldown(&cooled, NOW),
    ];
    let left_out = [
        ("stray", NotAutoscaled),
        ("unreadable", UnexpectedError),
        ("smallest", NodeGroupMinSizeReached),
        ("held", NotUnneededOtherReason),
        ("cooling", NotUnneededOtherReason),
    ];
    assert_selects(&CompositeScaleDownNodeProcessor::default().select(candidates, NOW), &["cooled"], &left_out);
}

#[test]
fn empty_nodes_come_first_and_then_those_already_unneeded() {
    let (nodes, group) = (nodes(["busy", "unneeded", "empty"]), group("g", false));
    let (workload, daemon) = ([Arc::new(pod(|_| {}))], [Arc::new(pod(|shape| shape.daemon_set = true))]);
    let mut candidates = members(&nodes, &group);
    (candidates[0].pods, candidates[1].pods, candidates[2].pods) = (&workload, &workload, &daemon);
    candidates[1].unneeded_since = Some(NOW);
    let selection = CompositeScaleDownNodeProcessor::default().select(candidates, NOW);
    assert_selects(&selection, &["empty", "unneeded", "busy"], &[]);
}

#[test]
fn any_processor_can_rule_a_destination_out() {
    let [a, b] = nodes(["a", "b"]);
    let composite = CompositeScaleDownNodeProcessor::new(vec![Box::new(Custom::Refuses)]);
    assert!(!composite.is_destination(&Candidate::new(&a, None)));
    assert!(composite.is_destination(&Candidate::new(&b, None)));
}
