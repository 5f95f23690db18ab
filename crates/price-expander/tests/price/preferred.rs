use core_types::{Node, Quantity, Resources};
use price_expander::{NodeUnfitness, PreferredNodeProvider, SimpleNodeUnfitness, SimplePreferredNodeProvider};
use serde::Deserialize;

fn unfitness(preferred: i64, evaluated: i64) -> f64 {
    let node = |cpu| Node::new("node", Resources::new(cpu, 0));
    SimpleNodeUnfitness.unfitness(&node(preferred), &node(evaluated))
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Vector {
    Preferred { cluster_size: usize, name: String, cpu_milli: i64, memory_bytes: i64, pods: i64 },
    Unfitness { preferred_cpu: String, evaluated_cpu: String, unfitness: f64 },
}

#[test]
fn preferred_node_vectors() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/preferred-node.jsonl");
    let vectors = std::fs::read_to_string(path).unwrap();
    assert!(!vectors.is_empty());
    for line in vectors.lines() {
        match serde_json::from_str(line).unwrap() {
            Vector::Preferred { cluster_size, name, cpu_milli, memory_bytes, pods } => {
                let node = SimplePreferredNodeProvider.preferred_node(cluster_size);
                let expected = Resources::new(cpu_milli, memory_bytes).with_pods(pods);
                assert_eq!((&*node.name, &node.capacity, &node.allocatable), (&*name, &expected, &expected), "{line}");
            }
            Vector::Unfitness { preferred_cpu, evaluated_cpu, unfitness: expected } => {
                let milli = |text: String| text.parse::<Quantity>().unwrap().milli();
                let found = unfitness(milli(preferred_cpu), milli(evaluated_cpu));
                assert!((found - expected).abs() <= 1e-12 * expected, "{found} for {line}");
            }
        }
    }
}

#[test]
fn a_node_without_cpu_is_infinitely_unfit() {
    for (preferred, evaluated) in [(1000, 0), (0, 0), (1000, -1000), (0, 1000), (-1, -1)] {
        assert_eq!(unfitness(preferred, evaluated), f64::INFINITY);
    }
}
