//! Reading kube-scheduler's configuration file.

use scheduling::{Filter, Profile, SchedulerConfiguration, ScoringStrategy};

fn read(body: &str) -> Result<Profile, String> {
    let text = format!("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n{body}");
    let file: SchedulerConfiguration =
        serde_saphyr::from_str(&text).map_err(|error| error.without_snippet().to_string())?;
    Profile::try_from(file).map_err(|error| error.to_string())
}

fn with_fit(arguments: &str) -> String {
    format!("profiles: [{{pluginConfig: [{{name: NodeResourcesFit, args: {arguments}}}]}}]")
}

#[test]
fn the_settings_of_the_process_change_nothing() {
    let body = "leaderElection: {leaderElect: false}\nextenders: []\nprofiles: [{schedulerName: default-scheduler}]";
    assert_eq!(read(body), Ok(Profile::default()));
}

#[test]
fn the_filter_point_overrides_multi_point() {
    let plugins = "{multiPoint: {disabled: [{name: NodePorts}, {name: VolumeZone}]},
        filter: {enabled: [{name: NodePorts}], disabled: [{name: InterPodAffinity}]},
        preFilter: {disabled: [{name: InterPodAffinity}]}}";
    let profile = read(&format!("profiles: [{{plugins: {plugins}}}]")).unwrap();
    assert_eq!(profile.disabled, [Filter::VolumeZone, Filter::InterPodAffinity].into());

    let only =
        read("profiles: [{plugins: {filter: {disabled: [{name: '*'}], enabled: [{name: NodePorts}]}}}]").unwrap();
    assert!(Filter::ALL.into_iter().filter(|filter| only.runs(*filter)).eq([Filter::NodePorts]));
}

#[test]
fn a_plug_in_that_is_off_altogether_gives_no_score() {
    let plugins = "{multiPoint: {disabled: [{name: PodTopologySpread}, {name: NodeResourcesFit}]},
        filter: {disabled: [{name: InterPodAffinity}, {name: NodeAffinity}]}, score: {disabled: [{name: NodeAffinity}]}}";
    let profile = read(&format!("profiles: [{{plugins: {plugins}}}]")).unwrap();
    assert_eq!(profile.unscored, [Filter::PodTopologySpread, Filter::NodeResourcesFit, Filter::NodeAffinity].into());
    assert!(profile.scoring.resources.is_empty());
}

#[test]
fn honours_the_arguments_of_node_resources_fit() {
    let arguments = "{kind: NodeResourcesFitArgs, ignoredResourceGroups: [example.com], scoringStrategy: {
        type: RequestedToCapacityRatio, resources: [{name: cpu, weight: 3}, {name: memory}],
        requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}}}";
    let profile = read(&with_fit(arguments)).unwrap();
    assert_eq!(profile.ignored_resource_groups, ["example.com"]);
    assert_eq!(profile.scoring.strategy, ScoringStrategy::RequestedToCapacityRatio(vec![(0, 0), (100, 10)]));
    assert_eq!(profile.scoring.resources, [("cpu".into(), 3), ("memory".into(), 1)]);
}

#[test]
fn refuses_the_rest_by_name() {
    for (body, named) in [
        ("profile: []", "profile is not"),
        ("profiles: [{}, {}]", "single"),
        ("profiles: [{plugin: {}}]", "plugin"),
        ("profiles: [{plugins: {filter: {enabled: [{name: Coscheduling}]}}}]", "Coscheduling in plugins.filter"),
        ("profiles: [{plugins: {score: {disabled: [{name: NodeAffinity}]}}}]", "NodeAffinity in plugins.score"),
        ("profiles: [{plugins: {multiPoint: {enabled: [{name: NodeAffinity, weight: 9}]}}}]", "NodeAffinity"),
        ("profiles: [{pluginConfig: [{name: NodeAffinity, args: {addedAffinity: {}}}]}]", "addedAffinity"),
        (&with_fit("{scoringStrategy: {type: Fullest}}"), "MostAllocated"),
        (&with_fit("{scoringStrategy: {type: RequestedToCapacityRatio}}"), "shape"),
        (&with_fit("{scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: -1}]}}"), "weights"),
    ] {
        let error = read(body).unwrap_err();
        assert!(error.contains(named), "{body}: {error}");
    }
}
