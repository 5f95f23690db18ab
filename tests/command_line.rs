//! What the program says before it touches a cluster.

use anyhow::Result;
use tempfile::TempDir;

use crate::harness::binary;

/// The exit code, and all that the program wrote. It runs in a folder that holds these files.
fn run(line: &str, files: &[(&str, &str)]) -> Result<(Option<i32>, String)> {
    let folder = TempDir::new()?;
    files.iter().try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
    let output = binary().current_dir(&folder).args(line.split_whitespace()).output()?;
    Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

#[test]
fn prints_its_version() -> Result<()> {
    assert_eq!(run("--version", &[])?, (Some(0), format!("autoscaler {}\n", env!("CARGO_PKG_VERSION"))));
    assert_eq!(run("vpa updater --version", &[])?.0, Some(0));
    Ok(())
}

#[test]
fn alone_it_says_what_is_missing() -> Result<()> {
    let (code, said) = run("", &[])?;
    assert!(code == Some(2) && said.contains("--cloud-provider is required"), "{said}");
    Ok(())
}

#[test]
fn a_reader_that_has_left_is_no_error() -> Result<()> {
    for line in ["crds", "completions bash"] {
        let (_, writer) = std::io::pipe()?;
        let output = binary().args(line.split(' ')).stdout(writer).output()?;
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
    Ok(())
}

#[test]
fn help_is_grouped_and_leaves_out_idle_flags() -> Result<()> {
    let (code, help) = run("--help", &[])?;
    assert!(code == Some(0) && help.contains("\nScale-down:\n") && !help.contains("--logtostderr"), "{help}");
    Ok(())
}

#[test]
fn completes_flags_in_a_shell() -> Result<()> {
    let (code, script) = run("completions bash", &[])?;
    assert!(code == Some(0) && script.contains("--scale-down-unneeded-time"), "{script}");
    Ok(())
}

#[test]
fn names_flags_without_effect_in_one_json_line() -> Result<()> {
    let (_, log) =
        run("--logging-format=json --one_output --max-empty-bulk-delete=5 --enable-proactive-scaleup=false", &[])?;
    let line: serde_json::Value = serde_json::from_str(log.lines().next().unwrap_or_default())?;
    assert_eq!(line["flags"], "--max-empty-bulk-delete --one-output");
    Ok(())
}

#[test]
fn bad_configuration_is_named_with_exit_code_2() -> Result<()> {
    let files = [
        ("cloud.yaml", "address: 127.0.0.1:1"),
        ("prices.yaml", "groups:\n  workers: cheap"),
        (
            "scheduler.yaml",
            "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nextenders: [{}]",
        ),
    ];
    for (flags, named) in [
        ("--scale-down-enabeld", "--scale-down-enabled"),
        ("--scan-interval=10", "\"10\" is not a duration"),
        ("--scan-interval=0s", "more than 0s"),
        ("--cores-total=9:1", "'9:1' for '--cores-total"),
        ("--gpu-total=0:4", "type:min:max"),
        ("--namespace=$(POD_NAMESPACE)", "'$(POD_NAMESPACE)' for '--namespace"),
        ("--estimator=basic", "'basic'"),
        ("--expander=least-waste,cheap", "no expander \"cheap\""),
        ("--expander=random,priority", "random must come last"),
        ("--expander=grpc", "--grpc-expander-url"),
        ("--feature-gates=SidecarContainers=true,DRAAdminAccess=true", "DRAAdminAccess"),
        ("--feature-gates=PodLevelResources=false", "PodLevelResources is always on"),
        ("--enable-provisioning-requests", "--enable-provisioning-requests"),
        ("--enable-dynamic-resource-allocation=false", "--enable-dynamic-resource-allocation"),
        ("--predicate-parallelism=0", "--predicate-parallelism"),
        ("--drain-priority-config=0:60 --max-graceful-termination-sec=5", "--max-graceful-termination-sec"),
        ("--allowed-scheduler-names=a --bypassed-scheduler-names=volcano", "volcano"),
        ("--leader-elect-resource-lock=endpoints", "=endpoints"),
        ("--leader-elect-renew-deadline=20s", "renew deadline (20s)"),
        ("--disruption-window=Mon", "--disruption-window"),
        ("--prices=prices.yaml", "prices.yaml:2"),
        ("--scheduler-config-file=scheduler.yaml", "extenders is not supported"),
        ("--cloud-provider=gce", "gce"),
        ("--cloud-config=absent.yaml", "absent.yaml"),
        ("--kubeconfig=absent.kubeconfig", "absent.kubeconfig"),
        ("--kubernetes=http://127.0.0.1:1 --address=8085", "--address"),
        ("", "not running in a cluster"),
    ] {
        let (code, said) = run(&format!("--cloud-provider=externalgrpc --cloud-config=cloud.yaml {flags}"), &files)?;
        assert!(code == Some(2) && said.contains(named), "{flags}: {code:?}: {said}");
    }
    Ok(())
}
