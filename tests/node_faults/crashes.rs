//! kill -9 at each step of a scale-up, a drain and a replacement.

use anyhow::Result;
use core_types::{GIB, Resources, Taint, TaintEffect};
use serde_json::json;

use super::{behind, held, pods_run};
use crate::harness::proxy::{Proxy, Weather};
use crate::harness::world::{NODES, SHRINK, World, group, replica_set};
use crate::harness::{Program, path_of, wait_for};

/// Without soft taints, the only writes to a node are those of its removal.
const FLAGS: &str = "--leader-elect=false --max-bulk-soft-taint-count=0 --startup-taint=warming";

/// Where in the work the process dies.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// A machine has been asked for, and has not booted.
    Requested,
    /// Its node has registered, and takes no pods yet.
    Warming,
    /// A call to the API server is under way.
    Calling(Weather),
    /// The old machine is gone, and its node is still registered.
    Deleted,
}

const DRAIN: [Step; 5] = [
    Step::Calling(Weather::LosesAnswerTo("PUT /api/v1/nodes/")),
    Step::Calling(Weather::Loses("spec.nodeName")),
    Step::Calling(Weather::Loses("/eviction")),
    Step::Calling(Weather::LosesAnswerTo("/eviction")),
    Step::Deleted,
];

/// Lets the work that `begin` sets off get as far as `step`, and crashes there. Until the next step is allowed, the
/// successor must do nothing. New nodes come from the group `small`.
async fn crash_at(
    step: Step,
    (world, proxy): (&World, &Proxy),
    autoscaler: &mut Program,
    begin: impl FnOnce(),
) -> Result<()> {
    let (resizes, deleted, nodes) = (world.resizes().len(), world.deleted(), world.cloud.nodes());
    match step {
        Step::Requested => world.set_booting(false),
        Step::Warming => {
            world.cloud.edit("small", |it| it.template.taints.push(Taint::new("warming", "", TaintEffect::NoSchedule)))
        }
        Step::Calling(weather) => proxy.set(weather),
        Step::Deleted => world.set_unregistering(false),
    }
    begin();
    let newcomer = || {
        world
            .cloud
            .nodes()
            .into_iter()
            .find(|node| nodes.iter().all(|old| old.name != node.name))
            .unwrap_or_default()
            .name
    };
    let reached = async || match step {
        Step::Requested => Ok(world.resizes().len() > resizes),
        Step::Warming => Ok(world.marks(&newcomer()).await? == ["warming"]),
        Step::Calling(_) => Ok(true),
        Step::Deleted => Ok(world.deleted() != deleted),
    };
    autoscaler.wait_for(&format!("{step:?}"), reached).await?;
    if let Step::Calling(_) = step {
        return proxy.crash_at_the_loss(autoscaler, Weather::Fine).await;
    }

    let done = || (world.resizes(), world.deleted(), proxy.count("/eviction"));
    let before = done();
    // With timers this short, the successor would give a new node back before it could be of use.
    world.cloud.edit("small", |group| group.min = group.target());
    autoscaler.crash_and_restart().await?;
    autoscaler.loops(10).await?;
    assert_eq!(done(), before, "{step:?}");
    for dead in world.deleted().iter().filter(|node| !deleted.contains(node)) {
        assert!(!world.marks(dead).await?.is_empty(), "pods could land on {dead}, which has no machine");
    }
    world.set_booting(true);
    world.set_unregistering(true);
    if step == Step::Warming {
        world.cloud.edit("small", |group| group.template.taints.clear());
        world.patch(&format!("{NODES}/{}", newcomer()), json!({"spec": {"taints": []}})).await?;
    }
    world.cloud.edit("small", |group| group.min = 0);
    Ok(())
}

/// Waits until so many nodes are left, none of them marked, and the workload runs on them.
async fn rest(world: &World, autoscaler: &Program, nodes: usize, (workload, pods): (&str, usize)) -> Result<()> {
    let at_rest = async || {
        // Nothing collects the pods of a deleted node here, so one that was not evicted would still be listed.
        let (left, running) = (world.cloud.nodes(), world.running(workload).await?);
        let mut rests = left.len() == nodes && running.len() == pods && world.list(NODES).await?.len() == nodes;
        rests &= running.iter().all(|home| left.iter().any(|node| node.name.as_str() == home));
        for node in &left {
            rests &= world.marks(&node.name).await?.is_empty();
        }
        Ok(rests)
    };
    autoscaler.wait_for(&format!("rest on {nodes} nodes"), at_rest).await
}

#[tokio::test]
async fn a_crash_at_any_step_of_a_scale_up_buys_nothing_twice() -> Result<()> {
    let Some(world) = World::start([group("small", 0)]).await? else { return Ok(()) };
    let proxy = Proxy::start(&world.limited).await?;
    let mut autoscaler = behind(&proxy, &world, FLAGS)?;
    world.cloud.edit("small", |group| group.max = 0);
    for (round, step) in (1..).zip([Step::Requested, Step::Warming]) {
        let name = format!("web-{round}");
        world.create(replica_set(&name, 1, "3")).await?;
        crash_at(step, (&world, &proxy), &mut autoscaler, || world.cloud.edit("small", |group| group.max = 10)).await?;
        // The node is ready, or about to be, and the scheduler has yet to use it.
        autoscaler.crash_and_restart().await?;
        pods_run(&world, &autoscaler, &name, 1).await?;
        autoscaler.loops(5).await?;
        assert_eq!(world.resizes(), vec!["small+1"; round as usize]);
        world.cloud.edit("small", |group| group.max = round);
        autoscaler.loops(2).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_crash_at_any_step_of_a_drain_loses_no_pod_and_leaves_no_taint() -> Result<()> {
    let nodes = ["workers-0", "workers-1", "workers-2", "workers-3", "workers-4", "workers-5"];
    let Some(world) = World::start([held("workers", 6)]).await? else { return Ok(()) };
    world.run_on("web", "100m", &nodes).await?;
    let proxy = Proxy::start(&world.limited).await?;
    let mut autoscaler = behind(&proxy, &world, &format!("{SHRINK} {FLAGS}"))?;
    for (removed, step) in (1..).zip(DRAIN) {
        crash_at(step, (&world, &proxy), &mut autoscaler, || world.cloud.edit("workers", |group| group.min -= 1))
            .await?;
        rest(&world, &autoscaler, nodes.len() - removed, ("web", nodes.len())).await?;
    }
    assert!(world.resizes().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_crash_at_any_step_of_a_replacement_loses_no_pod_and_leaves_no_spare_node() -> Result<()> {
    let (mut large, mut small) = (group("large", 0), group("small", 0));
    large.template.capacity = Resources::new(32_000, 128 * GIB).with_pods(110);
    large.template.allocatable = large.template.capacity.clone();
    (large.price, small.price) = (Some(1.6), Some(0.2));
    let Some(world) = World::start([large, small]).await? else { return Ok(()) };
    let proxy = Proxy::start(&world.limited).await?;
    let mut autoscaler = behind(&proxy, &world, &format!("{SHRINK} {FLAGS} --consolidation"))?;

    for (round, step) in [Step::Requested, Step::Warming].into_iter().chain(DRAIN).enumerate() {
        let (name, old) = (format!("web-{round}"), format!("large-{round}"));
        world.cloud.edit("large", |group| (*group, group.min) = (group.clone().with_running(1), 1));
        wait_for(&old, async || world.marks(&old).await.map(|_| true)).await?;
        world.run_on(&name, "1", &[&old, &old]).await?;
        let bought = world.resizes().len();

        crash_at(step, (&world, &proxy), &mut autoscaler, || world.cloud.edit("large", |group| group.min = 0)).await?;
        autoscaler.wait_for("the old node to go", async || Ok(world.deleted().contains(&old))).await?;
        rest(&world, &autoscaler, 1, (&name, 2)).await?;
        // A successor knows nothing of the attempt, so it may buy for it again, and give the first node back.
        assert!(world.resizes().len() - bought <= 2, "{step:?}: {:?}", world.resizes());

        world.patch(&path_of(&replica_set(&name, 0, "1")), json!({"spec": {"replicas": 0}})).await?;
        rest(&world, &autoscaler, 0, (&name, 0)).await?;
    }
    Ok(())
}
