//! The five ways to reach the workload and management clusters.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    DEPLOYMENT,
    controllers::{Controllers, OBEDIENT, install},
};
use crate::{
    harness::{Cluster, Program, binary, isolated, world::upstream_role},
    providers::{command, scale_down_quickly, text, upstream_role_and},
};

/// Puts a service account where a pod has it, in a mount namespace that ends with the process, and runs the arguments.
const AS_POD: &str = r#"
    account=/var/run/secrets/kubernetes.io/serviceaccount
    mount -n -t tmpfs tmpfs /var/run && mkdir -p $account && cp "$0"/* $account && exec "$@"
"#;

fn in_mount_namespace(account: &Path) -> Command {
    let mut command = isolated(Path::new("unshare"));
    command.args(["--map-root-user", "--mount", "--propagation=private", "sh", "-c", AS_POD]).arg(account);
    command
}

/// The program as a pod runs it, with the account of this kubeconfig. Absent where the system allows no such namespace.
fn in_cluster(kubeconfig: &Path) -> Result<Option<Command>> {
    let (config, account): (Value, _) =
        (serde_json::from_slice(&std::fs::read(kubeconfig)?)?, kubeconfig.with_extension("d"));
    std::fs::create_dir_all(&account)?;
    std::fs::write(account.join("token"), text(&config["users"][0]["user"]["token"]))?;
    std::fs::write(account.join("namespace"), "default")?;
    std::fs::copy(kubeconfig.with_file_name("apiserver.crt"), account.join("ca.crt"))?;

    let trial = in_mount_namespace(&account).arg("true").output();
    if !trial.as_ref().is_ok_and(|output| output.status.success()) {
        ensure!(std::env::var_os("CI").is_none(), "no mount namespace, and no test may be skipped under CI: {trial:?}");
        // The test runner would swallow `eprintln!`.
        writeln!(std::io::stderr(), "skipped an in-cluster mode: this system allows no private mount namespace")?;
        return Ok(None);
    }
    let server: http::Uri = text(&config["clusters"][0]["cluster"]["server"]).parse()?;
    let mut command = in_mount_namespace(&account);
    command.env("KUBERNETES_SERVICE_HOST", server.host().context("no host")?);
    command.env("KUBERNETES_SERVICE_PORT", server.port().context("no port")?.as_str());
    command.arg(binary().get_program());
    Ok(Some(command))
}

#[tokio::test]
async fn every_mode_reaches_the_clusters_that_its_flags_name() -> Result<()> {
    let Some([management, workload]) = Cluster::start_many().await? else { return Ok(()) };
    let rules = install(&management).await?;
    // Neither of the first two could do the other's work.
    let for_nodes = workload.limited_user("nodes", upstream_role()?).await?;
    let for_machines = management.limited_user("machines", rules.clone()).await?;
    let for_both = management.limited_user("both", upstream_role_and(&rules)?).await?;

    let flag = |name: &str, path: &PathBuf| format!("--{name}={}", path.display());
    let (to_nodes, to_machines) = (flag("kubeconfig", &for_nodes), flag("cloud-config", &for_machines));
    let authoritative = "--clusterapi-cloud-config-authoritative".to_owned();
    for (mode, workload, pod_account, flags) in [
        ("incluster-incluster", &management, Some(&for_both), vec![]),
        ("incluster-kubeconfig", &workload, Some(&for_nodes), vec![to_machines.clone()]),
        ("kubeconfig-incluster", &workload, Some(&for_machines), vec![to_nodes.clone(), authoritative.clone()]),
        ("kubeconfig-kubeconfig", &workload, None, vec![to_nodes, to_machines]),
        ("single-kubeconfig", &management, None, vec![flag("kubeconfig", &for_both)]),
    ] {
        let command = pod_account.map_or_else(|| Ok(Some(binary())), |account| in_cluster(account))?;
        let Some(mut command) = command else { continue };
        command.arg("--cloud-provider=clusterapi").args(flags);
        command.arg(format!("--node-group-auto-discovery=clusterapi:namespace={mode}"));
        removes_an_empty_node(command, Controllers::new(&management, workload, mode).await?).await.context(mode)?;
    }

    for (flags, cause) in [(vec![], "is Cluster API installed"), (vec![authoritative], "not running in a cluster")] {
        let output = command("clusterapi", &workload.kubeconfig).args(flags).output()?;
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
    Ok(())
}

/// And keeps those of a pool that would pick its own victim, saying so.
async fn removes_an_empty_node(mut command: Command, controllers: Controllers) -> Result<()> {
    controllers.group(DEPLOYMENT, "workers", [0, 1, 5]).await?;
    controllers.group("MachinePool", "pool", [0, 2, 5]).await?;
    controllers.annotate("MachinePool", "pool", json!({OBEDIENT: null})).await?;
    controllers.settle().await?;
    scale_down_quickly(&mut command);
    let autoscaler = Program::spawn(command)?;
    let removed = async || Ok(controllers.reconcile().await.and(controllers.machines("workers").await)?.is_empty());
    autoscaler.wait_for("the empty node to go", removed).await?;
    assert_eq!(controllers.machines("pool").await?, "pool-0 pool-1");
    assert_eq!(autoscaler.log().matches("will grow but not shrink").count(), 1, "{}", autoscaler.log());
    Ok(())
}
