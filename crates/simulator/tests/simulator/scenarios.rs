//! What each part of a scenario does.

use planner::Settings;
use simulator::{Report, Run, Topic};

use crate::{GROUPS, nodes_at, play, read, run, told, workload};

const SECOND_GROUP: &str =
    "  - {name: b, price: 2, max: 10, template: {zone: b, allocatable: {cpu: 4, memory: 16Gi}}}\n";

fn web(replicas: u32) -> String {
    workload("Deployment", "web", "1", &format!("replicas: {replicas},"), "")
}

fn peak_cores(run: &Run) -> f64 {
    run.samples.iter().map(|sample| sample.requested_cores).fold(0.0, f64::max)
}

#[test]
fn steady_load_gives_the_figures_worked_out_by_hand() {
    let groups = GROUPS.replace("max: 10", "nodes: 2");
    let summary = play(&format!("duration: 2h\n{groups}manifests:\n{}", web(6))).summary;
    assert_eq!((summary.cost, summary.node_hours, summary.cpu_utilization), (Some(4.0), 4.0, 0.75));
    assert_eq!((summary.pods, summary.waits.pods, summary.evictions), (6, 0, 0));
}

#[test]
fn pods_wait_for_a_boot_and_nodes_go_when_they_do() {
    let timeline = "timeline: [{at: 10m, for: 20m, scale: {workload: web, replicas: 8}}]";
    let run = play(&format!("duration: 1h\n{GROUPS}manifests:\n{}{timeline}", web(0)));
    assert_eq!([5, 15, 39, 45].map(|minute| nodes_at(&run, minute)[0]), [0, 2, 2, 0]);
    assert_eq!((run.summary.waits.pods, run.summary.nodes_added, run.summary.nodes_removed), (8, 2, 2));
    assert!((90.0..111.0).contains(&run.summary.waits.longest_seconds), "{:?}", run.summary.waits);
    assert!(told(&run, Topic::Add)[0].starts_with("Group a grows from 0 to 2: for 8 pods"), "{:?}", run.journal);
}

#[test]
fn the_warm_up_is_played_but_not_counted() {
    let summary = play(&format!("duration: 1h\nwarmUp: 10m\n{GROUPS}manifests:\n{}", web(8))).summary;
    assert_eq!((summary.cost, summary.waits.pods, summary.nodes_added), (Some(2.0), 0, 0));
}

#[test]
fn a_daily_curve_is_followed_and_wraps_at_midnight() {
    let groups = GROUPS.replace("max: 10", "min: 5");
    let timeline = "timeline: [daily: {workload: web, replicas: {1h: 20, 23h: 0}}]";
    let run = play(&format!("duration: 1h\n{groups}manifests:\n{}{timeline}", web(1)));
    assert_eq!([0, 144, 288].map(|sample| run.samples[sample].requested_cores), [10.0, 15.0, 20.0]);
}

#[test]
fn the_scheduler_spreads_pods_and_a_budget_decides_whether_they_move() {
    let evictions = |rule: &str| {
        let groups = GROUPS.replace("max: 10", "nodes: 2");
        let budget = format!(
            "  - {{kind: PodDisruptionBudget, metadata: {{name: web}}, spec: {{{rule}, selector: {{matchLabels: {{app: web}}}}}}}}"
        );
        let run = play(&format!("duration: 30m\n{groups}manifests:\n{}{budget}", web(4)));
        (run.summary.evictions, nodes_at(&run, 30)[0])
    };
    assert_eq!(evictions("maxUnavailable: 1"), (2, 1));
    assert_eq!(evictions("minAvailable: 100%"), (0, 2));
}

#[test]
fn a_rollout_surges_as_its_strategy_allows() {
    let peak = |strategy: &str| {
        let groups = GROUPS.replace("max: 10", "min: 6");
        let web = workload(
            "Deployment",
            "web",
            "1",
            &format!("replicas: 8, strategy: {strategy},"),
            "terminationGracePeriodSeconds: 0,",
        );
        let run = play(&format!(
            "duration: 10m\n{groups}manifests:\n{web}timeline: [{{at: 1m, rollout: {{workload: web}}}}]"
        ));
        assert_eq!((run.summary.pods, run.samples[288].requested_cores), (16, 8.0));
        peak_cores(&run)
    };
    assert_eq!(peak("{}"), 10.0);
    assert_eq!(peak("{rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}"), 16.0);
    assert_eq!(peak("{type: Recreate}"), 8.0);
}

#[test]
fn a_stateful_set_starts_in_order_and_rolls_to_new_requests() {
    let set = workload("StatefulSet", "db", "3", "replicas: 3,", "");
    let timeline = "timeline: [{at: 10m, rollout: {workload: db, requests: {cpu: 4}}}]";
    let run = play(&format!("duration: 20m\n{GROUPS}manifests:\n{set}{timeline}"));
    assert_eq!((told(&run, Topic::Add).len(), run.summary.pods, peak_cores(&run)), (3, 6, 12.0));
}

#[test]
fn a_job_runs_its_completions_each_time_it_is_started() {
    let job = workload("Job", "etl", "4", "parallelism: 2, completions: 4,", "");
    let timeline = "timeline: [{at: 5m, every: 1h, runJob: {workload: etl, podTime: 10m}}]";
    let run = play(&format!("duration: 2h\n{GROUPS}manifests:\n{job}{timeline}"));
    assert_eq!((run.summary.pods, [1, 20, 60, 80].map(|minute| nodes_at(&run, minute)[0])), (8, [0, 2, 0, 2]));
}

#[test]
fn daemon_sets_take_room_on_every_node() {
    let agent = workload("DaemonSet", "agent", "1", "", "");
    let run = play(&format!("duration: 10m\n{GROUPS}manifests:\n{agent}{}", web(8)));
    assert_eq!((nodes_at(&run, 10)[0], peak_cores(&run), run.summary.pods), (3, 11.0, 8));
}

#[test]
fn important_pods_preempt_placeholders_and_do_not_wait() {
    let class = "  - {kind: PriorityClass, apiVersion: scheduling.k8s.io/v1, metadata: {name: spare}, value: -1}\n";
    let spare = workload("Deployment", "spare", "4", "", "priorityClassName: spare,");
    let timeline = "timeline: [{at: 5m, scale: {workload: web, replicas: 4}}]";
    let run = play(&format!("duration: 15m\nwarmUp: 5m\n{GROUPS}manifests:\n{class}{spare}{}{timeline}", web(0)));
    assert_eq!((run.summary.pods, run.summary.waits.pods, nodes_at(&run, 15)[0]), (5, 1, 2));
}

#[test]
fn every_kind_of_stock_out_ends_in_the_dearer_group() {
    for (mode, waits) in [("reported", 80.0..120.0), ("refused", 80.0..120.0), ("silent", 980.0..1020.0)] {
        let timeline = format!("timeline: [stockOut: {{group: a, mode: {mode}}}]");
        let run = play(&format!("duration: 30m\n{GROUPS}{SECOND_GROUP}manifests:\n{}{timeline}", web(4)));
        assert_eq!(nodes_at(&run, 30), [0, 1], "{mode}");
        assert!(waits.contains(&run.summary.waits.longest_seconds), "{mode}: {:?}", run.summary.waits);
    }
}

#[test]
fn pods_leave_a_failed_zone_after_five_minutes() {
    let timeline = "timeline: [{at: 10m, fail: {zone: a}}]";
    let run = play(&format!("duration: 1h\n{GROUPS}{SECOND_GROUP}manifests:\n{}{timeline}", web(4)));
    assert_eq!([14, 20, 60].map(|minute| nodes_at(&run, minute)), [[1, 0], [1, 1], [0, 1]]);
}

#[test]
fn the_cloud_replaces_a_reclaimed_node_and_nothing_more_is_bought() {
    let timeline = "timeline: [{at: 10m, reclaim: {group: a}}]";
    let run = play(&format!("duration: 20m\nwarmUp: 5m\n{GROUPS}manifests:\n{}{timeline}", web(4)));
    assert_eq!((run.summary.waits.pods, run.summary.nodes_added, nodes_at(&run, 20)[0]), (4, 0, 1));
}

#[test]
fn pods_that_no_group_takes_are_told_of_once() {
    let huge = workload("Deployment", "huge", "8Ei", "", "");
    let run = play(&format!("duration: 10m\n{GROUPS}manifests:\n{huge}"));
    let troubles = told(&run, Topic::Trouble);
    assert!(matches!(&troubles[..], [only] if only.ends_with("a: Insufficient cpu")), "{troubles:?}");
    assert_eq!((run.summary.pending_at_end, run.summary.waits.longest_seconds), (1, 600.0));
}

#[test]
fn the_cost_comes_from_the_price_table_first_and_is_absent_without_prices() {
    let text = format!("duration: 1h\n{}", GROUPS.replace("price: 1, max: 10", "min: 2"));
    let (scenario, mut settings) = (read(&[("s.yaml", text.as_bytes())]).unwrap(), Settings::default());
    let unpriced = run(&scenario, &settings);
    assert_eq!(unpriced.summary.cost, None);
    assert!(Report::new(&scenario, [(String::new(), unpriced)]).to_string().contains("no price"));
    settings.prices.groups.insert("a".into(), 0.25.try_into().unwrap());
    assert_eq!(run(&scenario, &settings).summary.cost, Some(0.5));
}

#[test]
fn a_file_as_powershell_saves_it_plays_the_same() {
    let text = format!("# Über\nduration: 10m\n{GROUPS}manifests:\n{}", web(5));
    let wide: Vec<u8> =
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(run(&read(&[("s.yaml", &wide)]).unwrap(), &Settings::default()), play(&text));
}
