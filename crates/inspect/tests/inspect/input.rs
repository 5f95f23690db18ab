use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use inspect::{InputError, limits, read_manifests, read_yaml};
use k8s_objects::Decoder;
use price_expander::PriceTable;
use serde_json::{Value, json};

use crate::file;

const YAML: &str = "\
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: a
- apiVersion: v1
  kind: Pod
  metadata:
    name: é
kind: List
";

const JSON: &str = r#"{
    "apiVersion": "v1",
    "items": [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}},
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "é"}}
    ],
    "kind": "List"
}
"#;

/// `Kind/name` of each object that the model reads.
fn names_at(path: &Path) -> Result<Vec<String>, InputError> {
    let mut names = Vec::new();
    read_manifests(path, |manifest| {
        let keys = manifest.object(&Decoder::default())?.map(|object| object.key());
        names.extend(keys.map(|key| format!("{}/{}", key.kind.name(), key.name.name)));
        Ok::<_, k8s_objects::Error>(())
    })?;
    Ok(names)
}

fn names(content: impl AsRef<[u8]>) -> Result<Vec<String>, InputError> {
    names_at(file(content).path())
}

fn objects(content: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    read_manifests(file(content).path(), |manifest| {
        serde_json::from_slice(manifest.json).map(|json| objects.push(json))
    })
    .expect("valid input");
    objects
}

/// The ways in which editors and shells save a text.
fn savings(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        text.trim_end().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[track_caller]
fn assert_mistake(content: &str, line: usize, cause: &str) {
    for saved in savings(content).into_iter().step_by(2) {
        let error = names(saved).expect_err("a mistake");
        assert!(error.line == Some(line) && error.cause.contains(cause), "{error}");
    }
}

#[test]
fn every_layout_and_encoding_gives_the_same_objects() {
    let node = r#"{"kind": "Node", "metadata": {"name": "a"}}"#;
    let pod = r#"{"kind": "Pod", "metadata": {"name": "é"}}"#;
    let layouts = [
        YAML.into(),
        JSON.into(),
        format!("# saved on Monday\n---\n{YAML}...\n---\n# nothing\n---\n"),
        format!("{node}\n{pod}\n"),
        format!("{node}\u{feff}{pod}"),
        format!("[{node}, {pod}]"),
        format!("{node}\n---\n\u{feff}kind: Pod # a comment\nmetadata: {{name: é}}\n"),
        format!("{{kind: Node, metadata: {{name: a}}}}\n---\n{pod}"),
        format!(r#"{{"kind": "NodeList", "items": [{{"metadata": {{"name": "a"}}}}]}} {{"items": [{pod}]}}"#),
        "kind: NodeList\nitems: [metadata: {name: a}]\n---\n- kind: Pod\n  metadata: {name: é}\n".into(),
        format!("{YAML}---\nkind: List\nitems: []\n---\nkind: List\nitems:\n"),
        format!("{YAML}---\nkind: Menu\nmetadata: 7\nitems: [soup]\n---\napiVersion: longhorn.io/v1\nkind: Node\n"),
    ];
    for layout in layouts {
        for saved in savings(&layout) {
            assert_eq!(names(saved), Ok(vec!["Node/a".into(), "Pod/é".into()]), "{layout}");
        }
    }
}

#[test]
fn scalars_aliases_and_merges_mean_what_they_do_to_kubectl() {
    let yaml = "kind: X
plain: [1, -2, 0644, 0x10, 0.5, 1e3, yes, Off, ~, 100m, 1.2.3, 9e999, -inf, 2026-01-01T00:00:00Z]
text: ['1', \"no\", !!str 2]
block: |
  a \"b\"
base: &base {a: 1, b: &two 2}
merged: {b: 3, <<: [*base, {a: 9, c: *two}]}
";
    let expected = json!({
        "kind": "X",
        "plain": [1, -2, 420, 16, 0.5, 1000.0, true, false, null, "100m", "1.2.3", "9e999", "-inf", "2026-01-01T00:00:00Z"],
        "text": ["1", "no", "2"],
        "block": "a \"b\"\n",
        "base": {"a": 1, "b": 2},
        "merged": {"a": 1, "b": 3, "c": 2},
    });
    assert_eq!(objects(yaml), [expected]);
}

#[test]
fn objects_that_straddle_the_read_buffer_are_whole() {
    let items: Vec<_> = (0..1100).map(|i| json!({"kind": "X", "n": i, "text": "€".repeat(333)})).collect();
    let list = json!({"items": items}).to_string();
    assert_eq!(objects(&list), items);
    assert_eq!(objects(&format!("---\n{list}")), items);
}

#[test]
fn a_mistake_gets_its_line_and_cause() {
    assert_mistake(&YAML.replace("name: é", "name: é: b"), 10, "mapping values are not allowed");
    assert_mistake(&YAML.replace("  kind: Pod\n", ""), 7, "no `kind`");
    assert_mistake(&YAML.replace("kind: List\n", ""), 1, "cut short");
    assert_mistake(&YAML.repeat(2), 12, "put a line of --- between documents");
    assert_mistake(&JSON.replace(r#""Pod","#, r#""Pod""#), 5, "expected `,` or `}`");
    assert_mistake(&JSON.replace("}},", "}}"), 5, "expected `,` or `]`");
    assert_mistake(&JSON[..JSON.find("Pod").unwrap()], 5, "ends in the middle");
    assert_mistake(
        &format!("{JSON}---\n\nkind: Job\nmetadata: {{name: x}}\nspec: {{replicas: many}}"),
        11,
        "Job \"x\": spec.replicas",
    );
    assert_mistake("NAME STATUS\nnode-1 Ready\n", 1, "kubectl get -o yaml");
    assert_mistake("kind: Pod\nmetadata:\n  name: {{ .Values.name }}\n", 3, "template");
    assert_mistake("kind: List\nitems:\n- {kind: List, items: [{kind: Pod}]}\n", 3, "not lists");
    assert_mistake("kind: X\na: &a [*a]\n", 2, "alias");
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |depth| format!("kind: X\na: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(names(nested(limits::DEPTH)).is_ok());
    assert_mistake(&nested(limits::DEPTH + 1), 2, "limit of 100 levels");

    let levels: String = (1..30).map(|i| format!("a{i}: &a{i} [{}]\n", format!("*a{},", i - 1).repeat(9))).collect();
    assert!(names(format!("kind: X\na0: &a0 laughs\n{levels}")).unwrap_err().cause.contains("limit of 16 MiB"));
    let copies =
        format!("- {{kind: X, a: &a {}}}\n{}", "x".repeat(1 << 16), format!("- [{}]\n", "*a,".repeat(200)).repeat(20));
    let unused = copies.replace("- [", "- kind: X\n  a: [");
    assert!(names(unused).unwrap_err().cause.contains("limit of 128 MiB"));

    let huge = format!(r#"{{"kind": "X", "a": "{}"#, "x".repeat(2 * limits::OBJECT_BYTES));
    assert!(names(&huge).unwrap_err().cause.contains("limit of 16 MiB"));
    assert!(read_yaml::<Value>(file(&huge).path()).unwrap_err().cause.contains("limit of 16 MiB"));

    let sparse = file("");
    sparse.as_file().set_len(limits::FILE_BYTES + 1).unwrap();
    assert!(names_at(sparse.path()).unwrap_err().cause.contains("limit of 16 GiB"));
}

#[test]
fn a_folder_is_read_in_order_without_hidden_and_foreign_files() {
    let folder = tempfile::tempdir().unwrap();
    assert!(names_at(folder.path()).unwrap_err().cause.contains("holds no .yaml"));
    for (path, name) in [("b/deep.YML", "2"), ("a.json", "1"), (".git/x.yaml", "hidden"), ("notes.txt", "foreign")] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, json!({"kind": "Node", "metadata": {"name": name}}).to_string()).unwrap();
    }
    assert_eq!(names_at(folder.path()).unwrap(), ["Node/1", "Node/2"]);

    fs::write(folder.path().join("c.yaml"), "\n7").unwrap();
    assert!(names_at(folder.path()).unwrap_err().to_string().contains("c.yaml:2: expected a Kubernetes object"));
}

#[test]
fn a_configuration_file_is_read_however_it_was_saved_and_a_misspelt_key_is_a_mistake() {
    for saved in savings("# hourly\ngroups:\n  é: 0.5\n") {
        let table: PriceTable = read_yaml(file(saved).path()).unwrap();
        assert_eq!(table.groups, BTreeMap::from([("é".into(), 0.5.try_into().unwrap())]));
    }
    assert!(read_yaml::<PriceTable>(file("groups: {a: '0.5'}").path()).is_ok());
    assert_eq!(read_yaml::<PriceTable>(file("\n").path()).unwrap_err().cause, "the file is empty");
    for (text, line, cause) in [
        ("groups: {}\ninstanceType: {}\n", 2, "instanceType"),
        ("\ngroups:\n  a: -1\n", 3, "not a price"),
        ("groups:\n  a: $1", 2, "in \"a: $1\""),
    ] {
        let error = read_yaml::<PriceTable>(file(text).path()).unwrap_err();
        assert!(error.line == Some(line) && error.cause.contains(cause), "{error}");
    }
}
