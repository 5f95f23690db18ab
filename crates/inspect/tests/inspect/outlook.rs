use core_types::{GIB, Node, Resources, Timestamp, well_known};
use inspect::{Gaps, Outlook, infer_groups};
use planner::{Cluster, Planner, Plugins, Processors, Settings};
use serde_json::{Value, json};

/// The report on a pool named `general`, of one node in each of two zones.
fn report(prices: Value) -> Value {
    let settings = Settings { prices: serde_json::from_value(prices).expect("a price table"), ..Settings::default() };
    let mut cluster = Cluster::new(&settings);
    cluster.extend(["a", "b"].map(|zone| Node {
        labels: [("agentpool", "general"), (well_known::ZONE_LABEL, zone)].into(),
        ..Node::new(zone, Resources::new(4000, 16 * GIB))
    }));
    let cloud = infer_groups(cluster.nodes(), &settings.groups).cloud;
    let processors = Processors::new(&settings, Plugins::default()).expect("the default expander");
    let planner = Planner::new(settings, processors);
    json!(Outlook::decide(planner, cluster, &cloud, Timestamp::EPOCH, Gaps::default()).report())
}

#[test]
fn a_pools_price_covers_the_groups_that_it_is_split_into() {
    let report = report(json!({"groups": {"general": 1, "general/b": 2}}));
    assert_eq!((&report["cost"]["before"], &report["warnings"]), (&json!(3.0), &json!([])));
}

#[test]
fn prices_that_apply_to_nothing_are_called_out() {
    let expected = [
        r#"--prices names "generel", which is not a node group"#,
        "--prices has no price for any group, or for the instance type of one",
    ];
    assert_eq!(report(json!({"groups": {"generel": 1}}))["warnings"], json!(expected));
}
