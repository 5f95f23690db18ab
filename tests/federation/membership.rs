//! Members from flags and from Secrets.

use anyhow::Result;
use federation_hpa::MemberState;
use serde_json::json;

use super::*;
use crate::harness::path_of;

fn secret(name: &str, labels: Value, key: &str, kubeconfig: &Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default", "labels": labels});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key: kubeconfig.to_string()}})
}

#[tokio::test]
async fn members_join_and_leave_through_secrets() -> Result<()> {
    let Some(clusters) = Cluster::start_many::<2>().await? else { return Ok(()) };
    let [a, b] = &clusters;
    let mut flags = prepare(&clusters).await?;
    flags.pop();
    flags.push("--member-label=a=tier=live".to_owned());
    let program = federate(&flags)?;
    a.create(federated("web")).await?;
    reach(&program, &clusters, [20, 0], CEILING).await?;

    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(b.kubeconfig_of("default", "member").await?)?)?;
    let by_cluster_api = json!({"cluster.x-k8s.io/cluster-name": "b"});
    a.create(secret("b-ca", by_cluster_api.clone(), "value", &json!("no kubeconfig"))).await?;
    let joined = path_of(&a.create(secret("b-kubeconfig", by_cluster_api, "value", &kubeconfig)).await?);
    reach(&program, &clusters, [10, 10], CEILING).await?;
    assert_eq!(status(a).await?.members.len(), 2);

    let ours = json!({"autoscaler.internal/member": "true"});
    let twin = path_of(&a.create(secret("again", ours.clone(), "kubeconfig", &kubeconfig)).await?);
    assert_eq!(state(&program, a, "again", MemberState::Conflict).await?, "it is the same cluster as b");
    a.delete(&twin).await?;

    let proof = a.write("proof", "")?;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "rm", "args": [proof]});
    for (index, (section, field, value)) in [
        ("user", "exec", exec),
        ("user", "auth-provider", json!({"name": "gcp", "config": {"cmd-path": "rm", "cmd-args": proof}})),
        ("user", "tokenFile", json!(proof)),
        ("user", "client-certificate", json!(proof)),
        ("user", "client-key", json!(proof)),
        ("cluster", "certificate-authority", json!(proof)),
    ]
    .into_iter()
    .enumerate()
    {
        let (name, mut refused) = (format!("refused-{index}"), kubeconfig.clone());
        refused[format!("{section}s")][0][section][field] = value;
        a.create(secret(&name, ours.clone(), "kubeconfig", &refused)).await?;
        assert!(state(&program, a, &name, MemberState::Silent).await?.ends_with(&format!("this one has {field}")));
    }
    assert!(proof.exists());

    a.patch(FEDERATED, json!({"spec": {"clusterSelector": {"matchLabels": {"tier": "live"}}}})).await?;
    reach(&program, &clusters, [20, 0], CEILING).await?;
    a.patch(&joined, json!({"metadata": {"labels": {"tier": "live"}}})).await?;
    reach(&program, &clusters, [10, 10], CEILING).await?;
    a.delete(&joined).await?;
    reach(&program, &clusters, [20, 0], CEILING).await?;
    program.wait_for("b to be let go", async || Ok(!program.page("/metrics").await?.contains(r#"member="b""#))).await?;

    let token = kubeconfig["users"][0]["user"]["token"].as_str().context("no token")?;
    assert!(!program.log().contains(token));
    Ok(())
}

#[test]
fn mistakes_in_member_flags_are_named() -> Result<()> {
    for (flags, complaint) in [
        ("--member=east", "expected NAME=KUBECONFIG"),
        ("--member=east=/no/such/file", "--member=east=/no/such/file"),
        ("--member=east=x --member=east=y", "the name east is taken"),
        ("--member=east=x --member-label=west=tier=live", "no --member is named west"),
        ("--member=east=x --member-label=east=a=1,b=2", "expected one NAME=KEY=VALUE"),
    ] {
        let output = binary().arg("federate").args(flags.split(' ')).output()?;
        let said = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(2) && said.contains(complaint), "{flags}: {said}");
    }
    Ok(())
}
