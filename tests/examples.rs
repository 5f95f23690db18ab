//! The examples that extend node autoscaling, each run as its own program.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{
    Program, binary, example, path_of,
    world::{SHRINK, World, group, replica_set},
};

#[tokio::test]
async fn custom_processors_steer_the_daemon() -> Result<()> {
    let Some(mut command) = example("custom_processors")? else { return Ok(()) };
    let groups = [("coal", "800"), ("wind", "10"), ("gas", "400")].map(|(id, grams)| {
        let mut group = group(id, 0);
        group.template.labels.set("example.com/carbon", grams);
        group
    });
    let Some(world) = World::start(groups).await? else { return Ok(()) };
    command.args(world.command(&format!("{SHRINK} --expander=greenest -v4")).get_args());
    command.arg("--kubeconfig").arg(&world.limited);
    let autoscaler = Program::spawn(command)?;

    let web = path_of(&world.create(replica_set("web", 1, "1")).await?);
    autoscaler.wait_for("the pod to run", async || Ok(world.running("web").await? == ["wind-0"])).await?;
    world.patch(&web, json!({"spec": {"replicas": 0}})).await?;
    autoscaler.wait_for("the reason", async || Ok(autoscaler.log().contains("its hour is paid for"))).await?;
    assert!(world.deleted().is_empty());
    Ok(())
}

#[test]
fn custom_processors_work_in_a_simulation() -> Result<()> {
    const SCENARIO: &str = "
        duration: 2h
        groups:
          - {name: coal, price: 1, max: 1, template: {allocatable: {cpu: 4, memory: 8Gi}}}
          - {name: wind, price: 2, max: 1, template: {allocatable: {cpu: 4, memory: 8Gi}, labels: {example.com/carbon: '10'}}}
        manifests:
          - kind: Deployment
            metadata: {name: web}
            spec: {replicas: 1, template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}
        timeline:
          - {at: 5m, scale: {workload: web, replicas: 0}}";
    let Some(custom) = example("custom_processors")? else { return Ok(()) };
    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("scenario.yaml"), SCENARIO)?;
    let minutes_and_price = |mut program: Command, expander: &str| -> Result<(f64, f64)> {
        let output = program.current_dir(&folder).args(["simulate", "scenario.yaml", "-o=json", expander]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let summary = &serde_json::from_slice::<serde_json::Value>(&output.stdout)?["runs"][0]["summary"];
        let [hours, cost] = ["nodeHours", "cost"].map(|key| summary[key].as_f64().unwrap_or_default());
        Ok((hours * 60.0, (cost / hours).round()))
    };
    let (stock, custom) =
        (minutes_and_price(binary(), "--expander=cheapest")?, minutes_and_price(custom, "--expander=greenest")?);
    assert!(matches!((stock, custom), ((..20.0, 1.0), (50.0..60.0, 2.0))), "{stock:?} {custom:?}");
    Ok(())
}

#[tokio::test]
async fn a_custom_provider_switches_machines_on_and_off() -> Result<()> {
    let Some(mut command) = example("custom_provider")? else { return Ok(()) };
    let Some(world) = World::start([]).await? else { return Ok(()) };
    let rack = TempDir::new()?;
    command.args(world.command(SHRINK).get_args()).arg("--kubeconfig").arg(&world.limited);
    command.arg("--cloud-provider=rack").arg("--cloud-config").arg(rack.path());
    let autoscaler = Program::spawn(command)?;

    let (web, switch) = (path_of(&world.create(replica_set("web", 1, "10")).await?), rack.path().join("slot-0"));
    autoscaler.wait_for("the machine to be on", async || Ok(switch.exists())).await?;
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    let node = world.create(json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "slot-0"}, "spec": {"providerID": "rack://slot-0"},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }));
    node.await?;
    autoscaler.wait_for("the pod to run", async || Ok(world.running("web").await? == ["slot-0"])).await?;
    world.patch(&web, json!({"spec": {"replicas": 0}})).await?;
    autoscaler.wait_for("every machine to be off", async || Ok(rack.path().read_dir()?.next().is_none())).await
}

#[test]
fn a_custom_provider_is_named_among_the_choices() -> Result<()> {
    let Some(mut command) = example("custom_provider")? else { return Ok(()) };
    let said = String::from_utf8(command.arg("--cloud-provider=rock").output()?.stderr)?;
    assert!(said.contains("kwok, rack"), "{said}");
    Ok(())
}
