use core_types::{Node, Price, well_known};
use price_expander::{PriceTable, is_spot};
use serde_json::json;

fn node(labels: &[(&str, &str)]) -> Node {
    Node { labels: labels.iter().copied().collect(), ..Node::default() }
}

#[test]
fn a_group_comes_before_its_type_and_spot_is_priced_apart() {
    let table =
        json!({"groups": {"reserved": 1}, "instanceTypes": {"large": 3, "huge": 9}, "spotInstanceTypes": {"large": 2}});
    let table: PriceTable = serde_json::from_value(table).unwrap();
    let price = |group, labels: &[_]| table.price(group, &node(labels)).map(Price::hourly);
    let (large, spot) = ((well_known::INSTANCE_TYPE_LABEL, "large"), ("karpenter.sh/capacity-type", "spot"));

    assert_eq!(price(Some("reserved"), &[large, spot]), Some(1.0));
    assert_eq!(price(Some("reserved/zone-a"), &[large]), Some(1.0));
    assert_eq!(price(Some("other"), &[large, spot]), Some(2.0));
    assert_eq!(price(None, &[large]), Some(3.0));
    assert_eq!(price(None, &[("beta.kubernetes.io/instance-type", "huge")]), Some(9.0));
    assert_eq!(price(None, &[(well_known::INSTANCE_TYPE_LABEL, "huge"), spot]), None);
}

#[test]
fn misspelt_keys_and_negative_prices_are_refused() {
    for (table, cause) in
        [(json!({"group": {}}), "unknown field `group`"), (json!({"groups": {"a": -1}}), "not a price")]
    {
        assert!(serde_json::from_value::<PriceTable>(table).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn spot_is_read_from_each_clouds_label() {
    for (key, spot, on_demand) in [
        ("eks.amazonaws.com/capacityType", "SPOT", "ON_DEMAND"),
        ("cloud.google.com/gke-spot", "true", "false"),
        ("kubernetes.azure.com/scalesetpriority", "spot", "regular"),
        ("karpenter.sh/capacity-type", "spot", "on-demand"),
    ] {
        assert!(is_spot(&node(&[(key, spot)])) && !is_spot(&node(&[(key, on_demand)])), "{key}");
    }
}
