//! `autoscaler vpa`, against real workload controllers.

mod faults;
mod history;
mod recommender;
mod takeover;
mod updater;
mod webhook;
pub(crate) mod world;

use crate::harness::binary;

#[test]
fn bad_flags_are_named_with_exit_code_2() -> anyhow::Result<()> {
    for line in [
        "recommender --recommender-interval=0",
        "recommender --target-cpu-percentile=90",
        "recommender --storage=etcd",
        "recommender --history-length=8days",
        "recommender --use-external-metrics",
        "recommender --port=1",
        "updater --eviction-tolerance=50",
        "updater --feature-gates=Unknown=true",
        "updater --vpa-object-namespace=a --ignored-vpa-object-namespaces=b",
        "admission-controller --min-tls-version=ssl3",
        "admission-controller --webhook-labels=a=b",
        "admission-controller --webhook-address=example.com --register-by-url",
    ] {
        let output = binary().arg("vpa").args(line.split(' ')).output()?;
        let (flag, message) = (line.split([' ', '=']).nth(1).unwrap_or_default(), String::from_utf8(output.stderr)?);
        assert!(output.status.code() == Some(2) && message.contains(flag), "{line}: {message}");
    }
    Ok(())
}
