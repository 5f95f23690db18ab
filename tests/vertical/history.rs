//! History from a real Prometheus.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Result;
use core_types::GIB;
use prost::Message;

use super::world::{CHECKPOINTS, World, now, target, vpa};
use crate::harness::{Cluster, Process, free_port};

/// The password is `open-sesame`.
const USERS: &str = "basic_auth_users: {reader: '$2b$04$abcdefghijklmnopqrstuuXcjcm5avyCiJoD2uS24xa2lb6fjMB3G'}";

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = 1)]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(btree_map = "string, string", tag = 1)]
    labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = 1)]
    value: f64,
    #[prost(int64, tag = 2)]
    millis: i64,
}

/// Three hours of samples, a minute apart. The pod `gone` is known only by its labels, and peaked for one minute.
fn remote_write(living: &str) -> Vec<u8> {
    let (mut request, end) = (WriteRequest::default(), now().seconds());
    let mut add = |labels: String, value: &dyn Fn(i64) -> i64| {
        let labels = labels.split(' ').filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.into(), v.into()));
        let samples =
            (0..180).map(|minute| Sample { value: value(minute) as f64, millis: (end - 60 * (180 - minute)) * 1000 });
        request.series.push(Series { labels: labels.collect(), samples: samples.collect() });
    };
    let of = |metric, pod| {
        format!("__name__=container_{metric} job=kubernetes-cadvisor namespace=default pod_name={pod} name=main")
    };
    for (pod, seconds_a_minute) in [("gone", 30), (living, 30), ("unrelated", 600)] {
        add(of("cpu_usage_seconds_total", pod), &|minute| minute * seconds_a_minute);
    }
    add(of("memory_working_set_bytes", "gone"), &|minute| if minute == 77 { GIB } else { GIB / 4 });
    add(of("memory_working_set_bytes", living), &|_| GIB);
    add(of("memory_working_set_bytes", "unrelated"), &|_| 9 * GIB);
    for (pod, app) in [("gone", "web"), ("unrelated", "other")] {
        add(
            format!(
                "__name__=up job=kubernetes-pods kubernetes_namespace=default kubernetes_pod_name={pod} pod_label_app={app}"
            ),
            &|_| 1,
        );
    }
    // Snappy's format, with all of it as one literal.
    let (plain, mut body) = (request.encode_to_vec(), Vec::new());
    prost::encoding::encode_varint(plain.len() as u64, &mut body);
    [&body[..], &[63 << 2], &(plain.len() as u32 - 1).to_le_bytes(), &plain].concat()
}

#[tokio::test]
async fn history_comes_from_prometheus_for_pods_past_and_present() -> Result<()> {
    if !Cluster::installed(&["prometheus"])? {
        return Ok(());
    }
    let Some(world) = World::start().await? else { return Ok(()) };
    for name in ["web", "db"] {
        world.deploy(name, 1).await?;
        world.create(vpa(name, "Off")).await?;
    }
    let living = world.pods("db").await?[0]["metadata"]["name"].take();
    let (settings, address) = (world.write("prometheus.yml", "{}")?, format!("127.0.0.1:{}", free_port()?));
    let mut server = Command::new("prometheus");
    server.arg("--config.file").arg(&settings).arg("--storage.tsdb.path").arg(settings.with_file_name("prometheus"));
    server.arg("--web.config.file").arg(world.write("web.yml", USERS)?).arg("--web.enable-remote-write-receiver");
    let url = format!("http://{address}/past");
    let server = Process::spawn(server.args(["--web.listen-address", &address, "--web.external-url", &url]))?;

    let mut config = kube::Config::new(url.parse()?);
    (config.auth_info.username, config.auth_info.password) = (Some("reader".into()), Some("open-sesame".into()));
    let (client, body) = (kube::Client::try_from(config)?, remote_write(living.as_str().unwrap_or_default()));
    let write = async || {
        let request = http::Request::post("/api/v1/write").header("content-type", "application/x-protobuf");
        client.request_text(request.header("content-encoding", "snappy").body(body.clone())?).await?;
        Ok(true)
    };
    server.wait_for("Prometheus to take the samples", write).await?;

    // With the default query for labels, and with the range that upstream needs.
    for labels in ["", r#"--metric-for-pod-labels=up{job="kubernetes-pods"}[8d]"#] {
        let recommender = world.vpa(&format!(
            "recommender --storage=prometheus --prometheus-address={url} --history-length=1d \
             --history-resolution=10m --username=reader --password=open-sesame {labels}"
        ))?;
        for name in ["web", "db"] {
            recommender.wait_for(name, async || Ok(world.target(name).await?.is_object())).await?;
            assert_eq!(world.target(name).await?, target(), "{name}");
            world.set_status(&vpa(name, "Off"), serde_json::json!({"recommendation": null})).await?;
        }
        assert!(!recommender.log().contains("open-sesame"));
    }
    assert!(world.list(CHECKPOINTS).await?.is_empty());
    Ok(())
}
