//! The webhook as the API server sees it.

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use super::world::{LEASES, PODS, World, asked, object, on_loopback, recommending, target, template, vpa};
use crate::harness::{Api, Program, free_port};

const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/vpa-webhook-config";

/// What a new pod of `web` would be given.
async fn admitted(world: &World) -> Result<Value> {
    let mut pod = object("v1", "Pod", "probe", template("web")["spec"].take());
    let sibling = world.pods("web").await?.remove(0);
    for field in ["labels", "ownerReferences"] {
        pod["metadata"][field] = sibling["metadata"][field].clone();
    }
    let mut admitted = world.call(Method::POST, &format!("{PODS}?dryRun=All"), Some(&pod)).await?;
    Ok(admitted["spec"]["containers"][0]["resources"]["requests"].take())
}

async fn until_sized(world: &World, webhook: &Program) -> Result<()> {
    webhook.wait_for("a sized pod", async || Ok(admitted(world).await? == target())).await
}

#[tokio::test]
async fn invalid_vpas_are_refused_and_pods_are_always_admitted() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    world.deploy("web", 1).await?;
    world.create(recommending("web", "Initial")).await?;
    let flags =
        format!("admission-controller --status-lease-update-interval=300ms --webhook-labels=team:a {}", on_loopback()?);
    let mut webhook = world.vpa(&format!("{flags} {}", world.certificate_files()?))?;
    until_sized(&world, &webhook).await?;
    assert_eq!(world.get(CONFIGURATION).await?["metadata"]["labels"], json!({"team": "a"}));

    let url = world.get(CONFIGURATION).await?["webhooks"][0]["clientConfig"]["url"].take();
    let mut config = kube::Config::new(url.as_str().unwrap_or_default().parse()?);
    config.accept_invalid_certs = true;
    let direct = Api(crate::harness::client(config)?);
    for (mebibytes, is_read) in [(7, true), (9, false)] {
        let review = json!({"request": {"uid": "1", "operation": "CREATE", "resource": {"group": "", "resource": "services"}}, "pad": "x".repeat(mebibytes << 20)});
        assert_eq!(direct.call(Method::POST, "/", Some(&review)).await.is_ok(), is_read, "{mebibytes} MiB");
    }

    let (mut invalid, mut bare) = (vpa("invalid", "Off"), vpa("bare", "Off"));
    invalid["spec"]["updatePolicy"]["minReplicas"] = json!(0);
    let refusal = world.create(invalid).await.err().map(|error| format!("{error:#}")).unwrap_or_default();
    assert!(refusal.contains("spec.updatePolicy.minReplicas: must be at least 1"), "{refusal}");
    bare["spec"]["updatePolicy"].take();
    assert_eq!(world.create(bare).await?["spec"]["updatePolicy"], json!({"updateMode": "Recreate"}));

    // The limit is twice the request, and the API server would refuse one above the maximum.
    let limits = json!({"limits": [{"type": "Container", "max": {"cpu": "1"}}]});
    let range = world.create(object("v1", "LimitRange", "range", limits)).await?;
    webhook.wait_for("the cap", async || Ok(admitted(&world).await?["cpu"] == "500m")).await?;
    world.delete(&crate::harness::path_of(&range)).await?;

    let trusted = world.get(CONFIGURATION).await?["webhooks"][0]["clientConfig"].take();
    world.certificate_files()?;
    let reloaded = async || Ok(world.get(CONFIGURATION).await?["webhooks"][0]["clientConfig"] != trusted);
    webhook.wait_for("the new files", reloaded).await?;
    until_sized(&world, &webhook).await?;

    webhook.crash_and_restart().await?;
    until_sized(&world, &webhook).await?;
    webhook.signal("KILL")?;
    webhook.exit_status().await?;
    assert_eq!(admitted(&world).await?, asked());
    Ok(())
}

#[tokio::test]
async fn replicas_share_a_certificate_of_their_own_and_renew_it_without_a_gap() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    world.deploy("web", 1).await?;
    world.create(recommending("web", "Initial")).await?;
    let flags = "admission-controller --status-lease-update-interval=300ms --webhook-certificate-lifetime=24s";
    let flags = format!("{flags} {}", on_loopback()?);
    let began = std::time::Instant::now();
    // The API server calls only the first, which therefore has to present what either has registered.
    let replicas = [world.vpa(&flags)?, world.vpa(&format!("{flags} --port={}", free_port()?))?];
    until_sized(&world, &replicas[0]).await?;

    let secret = "/api/v1/namespaces/default/secrets/vpa-webhook-certificate";
    let first = world.get(secret).await?["data"].take();
    let terms: k8s_openapi::ByteString = serde_json::from_value(first["terms.json"].clone())?;
    let expires: core_types::Timestamp =
        serde_json::from_value(serde_json::from_slice::<Value>(&terms.0)?["expires"].take())?;
    // Each change of the trusted certificates makes the API server connect afresh, as does the restart below.
    let outlived = async || {
        assert_eq!(admitted(&world).await?, target());
        Ok(super::world::now() > expires)
    };
    replicas[1].wait_for("the first certificate to expire", outlived).await?;
    assert_ne!(world.get(secret).await?["data"]["tls.crt"], first["tls.crt"]);
    let made: usize = replicas.iter().map(|replica| replica.log().matches("made a certificate").count()).sum();
    assert!(made as u64 <= 1 + began.elapsed().as_secs() / 15, "{made} certificates in {:?}", began.elapsed());

    let [mut serving, _other] = replicas;
    serving.crash_and_restart().await?;
    until_sized(&world, &serving).await?;
    assert!(world.get(&format!("{LEASES}/vpa-admission-controller")).await?["spec"]["renewTime"].is_string());
    Ok(())
}
