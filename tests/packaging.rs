//! The image's layout and the Helm chart. No container runs here: the built program stands in for the image.

use std::{collections::BTreeMap, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use http::Method;
use itertools::iproduct;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{
    Cluster, Process, Program, binary, free_port, isolated, path_of,
    world::{PODS, SHRINK, World, group, replica_set},
};

const HACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../hack");
const NAMESPACE: &str = "scaling";

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs `helm VERB` on the release `test` of our chart.
fn helm(verb: &str, values: &Value, kubeconfig: Option<&Path>) -> Result<String> {
    let home = TempDir::new()?;
    let mut values = values.clone();
    values["image"] = json!({"repository": "example.com/autoscaler"});
    std::fs::write(home.path().join("values.json"), values.to_string())?;
    let mut command = isolated(Path::new("helm"));
    command.env("HOME", home.path()).envs(kubeconfig.map(|path| ("KUBECONFIG", path))).current_dir(&home);
    output(command.args([verb, "test", &format!("{HACK}/chart"), "--values=values.json", "--namespace", NAMESPACE]))
}

/// Installs the chart in a namespace that admits only restricted pods.
async fn install(cluster: &Cluster, values: &Value) -> Result<()> {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster
        .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}))
        .await?;
    cluster.create_all(&output(binary().arg("crds"))?).await?;
    helm("install", values, Some(&cluster.kubeconfig)).map(drop)
}

/// Runs a controller with its Deployment's arguments, environment and account, and then `flags`.
async fn run_deployed(cluster: &Cluster, component: &str, flags: &str) -> Result<Program> {
    let deployment = cluster.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/test-{component}")).await?;
    let spec = &deployment["spec"]["template"]["spec"];
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": component}, "spec": spec});
    cluster.call(Method::POST, &format!("/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All"), Some(&pod)).await?;

    let container = &spec["containers"][0];
    let items = |key: &str| container[key].as_array().into_iter().flatten();
    let account = cluster.kubeconfig_of(NAMESPACE, spec["serviceAccountName"].as_str().context("no account")?).await?;
    let mut command = binary();
    command
        .args(items("args").filter_map(Value::as_str))
        .arg("--kubeconfig")
        .arg(account)
        .args(flags.split_whitespace());
    command.envs(items("env").filter_map(|variable| variable["name"].as_str().zip(variable["value"].as_str())));
    let program = Program::spawn(command)?;
    let probe = container["livenessProbe"]["httpGet"]["path"].as_str().context("no probe")?;
    program.wait_for("the probe", async || Ok(program.page(probe).await? == "OK")).await?;
    Ok(program)
}

/// Checks that a controller met no refusal, and exports each metric that its alerts read.
async fn check_role_and_alerts(program: &Program, component: &str, prefix: &str) -> Result<()> {
    ensure!(!program.log().contains("no permission"), "the role of {component} lacks something");
    let alerts = std::fs::read_to_string(format!("{HACK}/chart/files/alerts.yaml"))?;
    let words = alerts.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let metrics: Vec<_> = words.filter(|word| word.starts_with(prefix)).collect();
    ensure!(!metrics.is_empty(), "{component} has no alerts");
    for metric in metrics {
        let exported = async || Ok(program.page("/metrics").await?.lines().any(|line| line.starts_with(metric)));
        program.wait_for(metric, exported).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_image_answers_to_the_command_of_upstreams_chart() -> Result<()> {
    let Some(world) = World::start([group("workers", 0)]).await? else { return Ok(()) };
    let image = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
    output(Command::new("sh").arg(format!("{HACK}/image/layout")).arg(binary().get_program()).arg(image.path()))?;

    let mut command = isolated(Path::new("./cluster-autoscaler"));
    command
        .current_dir(&image)
        .args(world.command("--namespace=kube-system --logtostderr=true --stderrthreshold=info --v=4").get_args());
    command.arg("--kubeconfig").arg(&world.limited);
    let autoscaler = Program::spawn(command)?;
    world.create(replica_set("web", 1, "1")).await?;
    autoscaler.wait_for("the pod to run", async || Ok(world.running("web").await? == ["workers-0"])).await
}

#[tokio::test]
async fn the_charts_node_autoscaler_grows_and_drains_under_its_role() -> Result<()> {
    if !Cluster::installed(&["helm"])? {
        return Ok(());
    }
    let Some(world) = World::start([group("workers", 2)]).await? else { return Ok(()) };
    world.run_on("busy", "3", &["workers-0"]).await?;
    world.run_on("small", "500m", &["workers-1"]).await?;
    let args = json!({"scan-interval": "200ms", "max-nodes-total": 10_000_000, "startup-taint": ["a", "b"], "steer-pods": true});
    let nodes = json!({"cloudProvider": "externalgrpc", "cloudConfig": world.cloud.config_file(), "args": args});
    install(&world, &json!({"nodes": nodes})).await?;
    let mounted = world.get(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/test-nodes")).await?;
    let mounted = world.write("mounted", mounted["data"]["cloud-config"].as_str().context("no cloud-config")?)?;
    let autoscaler = run_deployed(&world, "nodes", &format!("{SHRINK} --cloud-config={}", mounted.display())).await?;

    autoscaler.wait_for("the drain", async || Ok(world.deleted() == ["workers-1"])).await?;
    world.create(replica_set("web", 1, "3")).await?;
    autoscaler.wait_for("the pod to run", async || Ok(world.running("web").await? == ["workers-2"])).await?;
    let pause = json!({"name": "autoscaler-pause", "namespace": NAMESPACE});
    world.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": pause})).await?;
    check_role_and_alerts(&autoscaler, "nodes", "cluster_autoscaler_").await
}

fn vpa(name: &str) -> Value {
    json!({
        "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name}},
    })
}

#[tokio::test]
async fn the_charts_vertical_autoscaler_updates_pods_under_its_role() -> Result<()> {
    if !Cluster::installed(&["helm"])? {
        return Ok(());
    }
    let Some(world) = World::start([group("workers", 1)]).await? else { return Ok(()) };
    let values = json!({"nodes": {"enabled": false}, "vertical": {"enabled": true}});
    install(&world, &values).await?;
    for (name, mode) in [("evicted", "Recreate"), ("resized", "InPlace")] {
        world.run_on(name, "100m", &["workers-0"; 2]).await?;
        // With no usage to go by, the recommendation is the test's own.
        let (mut vpa, amount) = (vpa(name), json!({"cpu": "500m"}));
        let main = json!({"containerName": "main", "target": amount, "lowerBound": amount, "upperBound": amount});
        vpa["spec"]["updatePolicy"] = json!({"updateMode": mode});
        vpa["spec"]["recommenders"] = json!([{"name": "test"}]);
        vpa["status"] = json!({"recommendation": {"containerRecommendations": [main]}});
        world.create(vpa).await?;
    }
    let own = path_of(&world.create(vpa("absent")).await?);
    // There is no pod network to carry the Service.
    let port = free_port()?;
    let flags = format!(
        "--recommender-interval=300ms --updater-interval=300ms --register-by-url --webhook-address=https://127.0.0.1
         --port={port} --webhook-port={port}"
    );
    let vertical = run_deployed(&world, "vertical", &flags).await?;

    let resized = async || {
        let pods = world.list(PODS).await?;
        Ok(pods.iter().filter(|pod| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "500m").count()
            == 4)
    };
    vertical.wait_for("new sizes", resized).await?;
    vertical.wait_for("a status", async || Ok(world.get(&own).await?["status"]["conditions"].is_array())).await?;
    check_role_and_alerts(&vertical, "vertical", "vpa_").await?;

    helm("upgrade", &values, Some(&world.kubeconfig))?;
    let secret = world.get(&format!("/api/v1/namespaces/{NAMESPACE}/secrets/test-vertical")).await?;
    let webhook =
        world.get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/vpa-webhook-config").await?;
    assert!(
        secret["data"].is_object() && webhook["webhooks"].is_array(),
        "an upgrade emptied what the controller wrote"
    );
    Ok(())
}

#[tokio::test]
async fn the_charts_federation_shares_bounds_under_its_role() -> Result<()> {
    if !Cluster::installed(&["helm"])? {
        return Ok(());
    }
    let Some(cluster) = Cluster::start().await? else { return Ok(()) };
    let args = json!({"member": format!("only={}", cluster.kubeconfig.display())});
    install(&cluster, &json!({"nodes": {"enabled": false}, "federation": {"enabled": true, "args": args}})).await?;
    let federation = run_deployed(&cluster, "federation", "").await?;

    cluster.create(replica_set("web", 1, "1")).await?;
    let target = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"});
    let federated = cluster.create(json!({
        "apiVersion": "autoscaler.internal/v1alpha1", "kind": "FederatedHorizontalPodAutoscaler",
        "metadata": {"name": "web", "namespace": "default"}, "spec": {"scaleTargetRef": target, "maxReplicas": 7},
    }));
    let federated = path_of(&federated.await?);
    let share = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web";
    federation.wait_for("the share", async || Ok(cluster.get(share).await?["spec"]["maxReplicas"] == 7)).await?;
    cluster.delete(&federated).await?;
    federation.wait_for("the clean-up", async || Ok(cluster.find(&federated).await?.is_none())).await?;
    check_role_and_alerts(&federation, "federation", "federation_").await
}

#[tokio::test]
async fn prometheus_loads_the_charts_alerts() -> Result<()> {
    if !Cluster::installed(&["helm", "prometheus"])? {
        return Ok(());
    }
    let on = json!({"enabled": true});
    let values = json!({"nodes": {"cloudProvider": "aws"}, "vertical": on, "federation": on, "monitoring": on});
    let objects: Vec<Value> = serde_saphyr::from_multiple(&helm("template", &values, None)?)?;
    let by_kind: BTreeMap<_, _> =
        objects.iter().map(|object| (object["kind"].as_str().unwrap_or_default(), object)).collect();
    let image = &by_kind["Deployment"]["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(image, concat!("example.com/autoscaler:", env!("CARGO_PKG_VERSION")));
    assert_eq!(by_kind["PrometheusRule"]["spec"]["groups"].as_array().map(Vec::len), Some(3));

    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("rules.json"), by_kind["PrometheusRule"]["spec"].to_string())?;
    std::fs::write(folder.path().join("prometheus.yml"), "rule_files: [rules.json]")?;
    let mut command = isolated(Path::new("prometheus"));
    let prometheus = Process::spawn(command.current_dir(&folder).arg("--web.listen-address=127.0.0.1:0"))?;
    // It exits if a rule does not parse.
    prometheus.wait_for("Prometheus", async || Ok(prometheus.log().contains("Server is ready"))).await
}

/// Each API group, resource and verb that a role allows.
fn grants(role: &Value) -> Result<Vec<(String, String, String)>> {
    let rules: Vec<BTreeMap<String, Vec<String>>> = serde_json::from_value(role["rules"].clone())?;
    let each = |rule: &BTreeMap<String, Vec<String>>| {
        iproduct!(rule["apiGroups"].clone(), rule["resources"].clone(), rule["verbs"].clone())
    };
    Ok(rules.iter().flat_map(each).collect())
}

/// The provider's own tests run under the documented role.
#[test]
fn the_chart_grants_the_documented_cluster_api_role() -> Result<()> {
    if !Cluster::installed(&["helm"])? {
        return Ok(());
    }
    let rendered = helm("template", &json!({"nodes": {"cloudProvider": "clusterapi"}}), None)?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    let granted = grants(objects.iter().find(|object| object["kind"] == "ClusterRole").context("no role")?)?;
    let documented = std::fs::read_to_string(format!("{HACK}/../docs/providers/cluster-api-role.yaml"))?;
    for grant in grants(&serde_saphyr::from_str(&documented)?)? {
        assert!(granted.contains(&grant), "the chart lacks {grant:?}");
    }
    Ok(())
}

#[test]
fn the_chart_refuses_mistaken_values() -> Result<()> {
    if !Cluster::installed(&["helm"])? {
        return Ok(());
    }
    for (nodes, named) in [
        (json!({}), "cloudProvider"),
        (json!({"cloudProvider": "aws", "replica": 1}), "replica"),
        (json!({"cloudProvider": "aws", "args": {"namespace": "other"}}), "namespace"),
    ] {
        let error = helm("template", &json!({"nodes": nodes}), None).err().context("the values were accepted")?;
        assert!(error.to_string().contains(named), "{error}");
    }
    Ok(())
}
