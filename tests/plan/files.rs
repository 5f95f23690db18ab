use std::{fs, process::Command};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{answer, assert_says, text};
use crate::harness::binary;

const CLUSTER: &str = include_str!("cluster.yaml");
const PRICES: &str = "instanceTypes: {m6i.xlarge: 0.192, m6i.4xlarge: 0.768}";

/// A working directory that holds `cluster.yaml` and the given files.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        for (name, text) in [("cluster.yaml", CLUSTER)].iter().chain(files) {
            fs::write(folder.path().join(name), text)?;
        }
        Ok(Self(folder))
    }

    fn run(&self, line: &str) -> Command {
        let mut command = binary();
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    /// What a command that must be refused as bad input says.
    fn refusal(&self, line: &str) -> Result<String> {
        let output = self.run(line).output()?;
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &[][..]), "{line}");
        Ok(String::from_utf8(output.stderr)?)
    }
}

fn workload(kind: &str, spec: &str, cpu: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: {}}}\nspec:\n  {spec}\n  template:\n    spec:\n      \
         containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]\n",
        kind.to_lowercase()
    )
}

#[test]
fn plans_a_dump_with_no_set_up_and_says_what_it_assumed() -> Result<()> {
    let folder = Folder::with(&[])?;
    let plan = answer(&mut folder.run("plan -f cluster.yaml"))?;
    assert_eq!((&plan["add"], &plan["remove"]), (&json!({"large": 1}), &json!(["general-2"])));
    assert_eq!(
        plan["pending"],
        json!({"data/giant": ["Insufficient cpu (general, large)", "Insufficient memory (general)"]})
    );
    assert_eq!(plan["kept"].as_object().map(|kept| kept.len()), Some(3));
    assert_says(&plan["kept"]["general-1"], &["NotUnderutilized: 83% of its cpu"]);
    assert_says(&plan["kept"]["general-3"], &["BlockedByPod: pod shop/"]);
    assert_says(&plan["lacking"], &["ReplicaSet", "PersistentVolumeClaim"]);
    assert_eq!(plan["cost"], Value::Null);

    let assumed =
        ["inferred from eks.amazonaws.com/nodegroup", "controllers that pods name exist", "The volumes of 1 pod"];
    assert_says(&plan["assumptions"], &assumed);
    let report = text(&mut folder.run("plan -f cluster.yaml"))?;
    assert_says(&report, &assumed);
    assert_says(
        &report,
        &["would add 1 node and remove 1 node", "for data/import", "evicting shop/web-1", "data/giant"],
    );
    Ok(())
}

#[test]
fn every_source_gives_the_same_bytes_and_the_daemons_flags_are_taken() -> Result<()> {
    let mut list: Value = serde_saphyr::from_str(CLUSTER)?;
    let items = list["items"].as_array_mut().expect("a list");
    items.reverse();
    let halves = [json!(items[..5]).to_string(), json!({"items": items[5..]}).to_string()];
    let folder = Folder::with(&[("a.json", &halves[0]), ("b.json", &halves[1])])?;
    let expected = text(&mut folder.run("plan -f cluster.yaml -o json"))?;
    for line in ["-f a.json b.json", "-f .", "-f -", "cluster.yaml --leader-elect=false --address=:1 --v=4"] {
        let input = fs::File::open(folder.0.path().join("cluster.yaml"))?;
        assert_eq!(text(folder.run(&format!("plan -o json {line}")).stdin(input))?, expected, "{line}");
    }
    let plan =
        answer(&mut folder.run("plan -f cluster.yaml --max-nodes-total=4 --scale-down-utilization-threshold=0"))?;
    assert_eq!((&plan["add"], &plan["remove"]), (&json!({}), &json!([])));
    assert_eq!(plan["pending"]["data/import"], json!(["max total nodes in cluster reached"]));
    Ok(())
}

#[test]
fn a_dump_that_looks_partial_is_called_so() -> Result<()> {
    let partial =
        CLUSTER.replace("namespace: kube-system", "namespace: shop").replace("nodeName: large-1", "nodeName: gone");
    let plan = answer(&mut Folder::with(&[("cluster.yaml", &partial)])?.run("plan -f cluster.yaml"))?;
    assert_says(&plan["assumptions"], &["--all-namespaces", "nodes that the input lacks do not count: gone"]);
    Ok(())
}

#[test]
fn shows_a_replacement_and_counts_its_saving() -> Result<()> {
    let groups = "groups:
- {name: large, price: 2}
- {name: cheap, price: 0.5, template: {allocatable: {cpu: 15, memory: 60Gi}}}
";
    let settled = CLUSTER.replace("reason: Unschedulable", "reason: SchedulingGated");
    let folder = Folder::with(&[("cluster.yaml", &settled), ("groups.yaml", groups)])?;
    let run = |words: &str| folder.run(&format!("{words} -f cluster.yaml --groups groups.yaml --consolidation"));
    let plan = answer(&mut run("plan"))?;
    assert_eq!((&plan["add"], &plan["replacement"]["nodes"]), (&json!({"cheap": 1}), &json!(["large-1"])));
    assert_eq!((&plan["replacement"]["saving"], &plan["cost"]["after"]), (&json!(1.5), &json!(0.5)));
    for words in ["plan", "explain node/large-1"] {
        assert_says(text(&mut run(words))?, &["large-1 at 2.0000/h with 1 of cheap at 0.5000/h, saving 1.5000/h"]);
    }
    Ok(())
}

#[test]
fn a_kind_that_the_dump_has_is_held_to() -> Result<()> {
    for (kind, reason) in
        [("ReplicaSet", "its controller does not exist"), ("PersistentVolumeClaim", "fits no other node")]
    {
        let folder = Folder::with(&[("other.yaml", &format!("kind: {kind}\nmetadata: {{name: other}}"))])?;
        assert_says(&answer(&mut folder.run("plan -f ."))?["kept"]["general-2"], &[reason]);
    }
    Ok(())
}

#[test]
fn groups_bound_the_plan_and_prices_turn_it_into_money() -> Result<()> {
    let groups = "groups:
- {name: general, min: 3}
- {name: huge, price: 4, template: {allocatable: {cpu: 96, memory: 384Gi}}}
";
    let folder =
        Folder::with(&[("groups.yaml", groups), ("prices.yaml", PRICES), ("partial.yaml", "groups: {large: 1}")])?;
    let plan = answer(&mut folder.run("plan -f cluster.yaml --groups groups.yaml"))?;
    assert_eq!((&plan["add"], &plan["remove"], &plan["pending"]), (&json!({"huge": 1}), &json!([]), &json!({})));
    assert_says(&plan["kept"]["general-2"], &["NodeGroupMinSizeReached"]);
    assert_says(&plan["kept"]["large-1"], &["NotAutoscaled"]);

    let cost = |prices| {
        Ok::<_, anyhow::Error>(answer(folder.run("plan -f cluster.yaml --prices").arg(prices))?["cost"].take())
    };
    assert_eq!(cost("prices.yaml")?, json!({"before": 1.344, "after": 1.92, "unpricedGroups": []}));
    assert_eq!(cost("partial.yaml")?, json!({"before": 1.0, "after": 2.0, "unpricedGroups": ["general"]}));
    assert_says(
        text(&mut folder.run("plan -f cluster.yaml --prices prices.yaml"))?,
        &["+0.5760/h, or +420.48 a month"],
    );
    Ok(())
}

#[test]
fn shows_a_choice_with_its_price_runner_up_and_saving() -> Result<()> {
    let groups = "groups:
- {name: cheap, price: 3, template: {allocatable: {cpu: 80, memory: 64Gi}}}
- {name: dear, price: 4, template: {allocatable: {cpu: 80, memory: 64Gi}}}
";
    let folder = Folder::with(&[("groups.yaml", groups)])?;
    let choice = ["1 of cheap at 3.0000/h for 2 pods", "runner-up: 1 of dear at 4.0000/h; saves 1.0000/h"];
    for line in ["plan", "explain pod/giant"] {
        assert_says(text(&mut folder.run(&format!("{line} -f cluster.yaml --groups groups.yaml")))?, &choice);
    }
    Ok(())
}

#[test]
fn added_manifests_ask_for_more_nodes_and_an_added_daemon_set_takes_room_on_them() -> Result<()> {
    let app = workload("Deployment", "replicas: 4", "7500m") + "---\nkind: Service\nmetadata: {name: app}\n";
    let folder = Folder::with(&[("app.yaml", &app), ("agent.yaml", &workload("DaemonSet", "", "1"))])?;
    let plan = answer(&mut folder.run("plan -f cluster.yaml --add app.yaml"))?;
    assert_eq!(plan["add"], json!({"large": 3}));
    assert_says(&plan["assumptions"], &["Deployment default/deployment adds 4 pods", "kind Service change nothing"]);

    let plan = answer(&mut folder.run("plan -f cluster.yaml --add app.yaml --add agent.yaml"))?;
    assert_eq!(plan["add"], json!({"large": 4}));
    assert_eq!(plan["ignored"].as_object().map(|pods| pods.len()), Some(1), "general-1 has no room for the agent");
    Ok(())
}

#[test]
fn explains_a_pod_group_by_group() -> Result<()> {
    let folder = Folder::with(&[])?;
    let explain = |pod: &str| folder.run(&format!("explain {pod} -f cluster.yaml"));
    let import = answer(&mut explain("pod/import"))?;
    assert_eq!(import["outcome"], "would get a new node: large grows by 1 node");
    assert_eq!(import["nodes"], "0/4 nodes are available: 4 Insufficient cpu, 1 Insufficient memory");
    assert_eq!(import["groups"]["general"]["reasons"], json!(["Insufficient cpu"]));
    assert_eq!(import["groups"]["large"]["fits"], true);
    assert_says(
        text(&mut explain("pod/data/giant"))?,
        &["no group can take it", "Insufficient cpu, Insufficient memory"],
    );
    assert_says(text(&mut explain("pod/web-1 -n shop"))?, &["would be evicted from general-2"]);
    assert_says(text(&mut explain("pod/debug"))?, &["It keeps its node: no known controller"]);
    Ok(())
}

#[test]
fn explains_every_pod_that_keeps_a_node_and_what_would_release_it() -> Result<()> {
    let folder = Folder::with(&[])?;
    let explain = |node: &str| text(&mut folder.run(&format!("explain node/{node} -f cluster.yaml")));
    assert_says(
        explain("general-3")?,
        &[
            "shop/api-1: the disruption budget shop/api allows no eviction",
            "loosen the budget shop/api",
            "shop/cache-1: its volume scratch is on the node's disk",
            "list scratch in its annotation",
            "shop/debug: no known controller would replace it",
        ],
    );
    let nowhere = "data/train: it has nowhere to go: 0/3 nodes are available: 3 Insufficient cpu";
    assert_says(explain("large-1")?, &["raise --scale-down-utilization-threshold", nowhere]);
    assert_says(explain("general-2")?, &["would be removed from general as underutilized", "shop/web-1"]);
    Ok(())
}

#[test]
fn names_from_the_input_cannot_drive_the_terminal() -> Result<()> {
    let hostile = CLUSTER.replace("name: debug", r#"name: "\e[2Jdebug""#).replace("name: giant", r#"name: "\e[2J""#);
    let folder = Folder::with(&[("cluster.yaml", &hostile)])?;
    for line in ["plan", "explain node/general-3"] {
        let report = text(&mut folder.run(&format!("{line} -f cluster.yaml")))?;
        assert!(report.contains("[2J") && !report.contains('\x1b'), "{report}");
    }
    Ok(())
}

#[test]
fn bad_input_is_refused_with_its_place_and_cause() -> Result<()> {
    let folder = Folder::with(&[
        ("typo.yaml", &CLUSTER.replace(r#"cpu: "14""#, "cpu: 14 cores")),
        ("empty.yaml", ""),
        ("pod.yaml", "kind: Pod\nmetadata: {name: debug, namespace: other}"),
        ("nameless.yaml", "\nkind: Node\nmetadata: {nmae: a}"),
        ("many.yaml", &workload("Deployment", "replicas: 2000000000", "1")),
        ("misspelt.yaml", &workload("Deploymnet", "", "1")),
        ("prices.yaml", "groups:\n  general: cheap"),
    ])?;
    let train = CLUSTER.lines().position(|line| line.contains("name: train")).expect("the pod") - 1;
    for (line, cause) in [
        ("plan -f typo.yaml", &*format!("typo.yaml:{train}: Pod \"train\": spec.containers[0].resources.requests.cpu")),
        ("plan -f missing.yaml", "missing.yaml: No such file"),
        ("plan -f empty.yaml", "empty.yaml: there is no Kubernetes object"),
        ("plan -f pod.yaml", "no Node to infer groups from"),
        ("plan -f nameless.yaml", "nameless.yaml:2: Node: it has no metadata.name"),
        ("plan -f cluster.yaml --add many.yaml", "more pods than the limit"),
        ("plan -f cluster.yaml --add misspelt.yaml", "nothing to add"),
        ("plan -f cluster.yaml --prices prices.yaml", "prices.yaml:2"),
        ("plan --replay cluster.yaml", "--replay: cluster.yaml:1"),
        ("plan --replay cluster.yaml --max-nodes-total=1", "recorded cluster and settings"),
        ("explain general-1 -f cluster.yaml", "expected pod/NAME"),
        ("explain node/nowhere -f cluster.yaml", "there is no node \"nowhere\""),
        ("explain pod/debug -f cluster.yaml pod.yaml", "(other/debug, shop/debug)"),
    ] {
        assert_says(folder.refusal(line)?, &[cause]);
    }
    Ok(())
}
