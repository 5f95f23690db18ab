use std::time::Duration;

use core_types::{CloudError, CloudProvider, InstanceState, Machine};
use providers::aws::Settings;

use super::Account;
use super::script::{Group, Script, State, error};

const SET: &str = "SetDesiredCapacity";
const PROTECT: &str = "SetInstanceProtection";
const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

impl Account {
    /// A group with `running` instances, which has been asked for two more and has failed to launch them.
    async fn out_of_stock(running: usize) -> (Self, Vec<Machine>) {
        let account = Self::with(Group::new("a", running)).await;
        account.provider.increase("a", 2).await.unwrap();
        account.script.state().group("a").note("Failed");
        let instances = account.read(1).await.remove(0).instances;
        let failed = instances.into_iter().filter(|it| it.error.is_some()).map(|it| Machine::Failed(it.id)).collect();
        (account, failed)
    }

    async fn delete_first(&self) -> Result<(), CloudError> {
        let node = self.script.state().nodes("a").remove(0);
        self.provider.delete("a", &[Machine::Registered(node.into())], false).await
    }

    /// The desired capacity and the number of instances, once it is certain that none was picked or left protected.
    fn outcome(&self) -> (usize, usize) {
        let mut state = self.script.state();
        assert_eq!(state.victims, [""; 0]);
        let group = state.group("a");
        assert!(group.instances.iter().all(|instance| !instance.protected));
        (group.desired, group.instances.len())
    }
}

#[tokio::test]
async fn placeholders_fail_only_when_the_latest_launch_for_them_has() {
    let mut group = Group::new("a", 1);
    group.activities.push(("Failed", "2020-01-01T00:00:00Z".parse().unwrap()));
    let account = Account::with(group).await;
    account.provider.increase("a", 1).await.unwrap();
    for (minutes, status, fails) in
        [(1, None, false), (2, Some("Failed"), true), (3, Some("InProgress"), false), (4, Some("Cancelled"), true)]
    {
        status.into_iter().for_each(|status| account.script.state().group("a").note(status));
        let placeholder = account.read(minutes).await.remove(0).instances.remove(1);
        assert_eq!(
            (&*placeholder.id, placeholder.state),
            ("aws:///eu-west-1a/i-placeholder-a-1", InstanceState::Creating)
        );
        let error =
            placeholder.error.map(|error| format!("{} {}: {}", error.out_of_resources, error.code, error.message));
        assert_eq!(error.as_deref(), fails.then_some("true placeholder-cannot-be-fulfilled: no m5.large left"));
    }
}

#[tokio::test]
async fn deleting_a_placeholder_takes_back_only_that_demand() {
    let (account, failed) = Account::out_of_stock(3).await;
    account.provider.delete("a", &failed[..1], false).await.unwrap();
    assert_eq!(account.outcome(), (4, 3));
    assert_eq!(account.read(1).await[0].target, 4);
}

#[tokio::test]
async fn a_machine_that_launches_at_any_point_of_a_withdrawal_costs_no_running_one() {
    for moment in ["DescribeAutoScalingGroups", PROTECT, SET, "DescribeScalingActivities"] {
        let (account, failed) = Account::out_of_stock(3).await;
        account.script.state().before.insert(moment, Box::new(|state| state.group("a").launch("a", 1)));
        account.provider.delete("a", &failed, false).await.unwrap();
        let mut state = account.script.state();
        state.settle();
        assert!(state.victims.iter().all(|victim| victim == "i-a3"), "{moment}: {:?}", state.victims);
        assert_eq!(state.groups["a"].desired, 4 - state.victims.len(), "{moment}");
    }
}

#[tokio::test]
async fn a_launch_that_is_not_listed_yet_keeps_its_place() {
    for status in ["PreInService", "Successful"] {
        let (account, failed) = Account::out_of_stock(3).await;
        account.script.state().before.insert(SET, Box::new(move |state| state.group("a").note(status)));
        account.provider.delete("a", &failed, false).await.unwrap();
        assert_eq!(account.outcome(), (4, 3), "{status}");
    }
}

#[tokio::test]
async fn whatever_the_last_answer_of_a_withdrawal_shows_no_running_machine_goes() {
    let twists: [(fn(&mut State), _); 3] = [
        // It leaves out a running instance.
        (|state| state.group("a").hidden = 1, 4),
        // It still has the old capacity.
        (
            |state| {
                let mut groups = state.groups.clone();
                groups.values_mut().for_each(|group| group.desired = 5);
                state.stale = Some(groups);
            },
            4,
        ),
        // The launch was an instance refresh's, which now ends the instance that it replaces.
        (|state| state.group("a").instances[0].state = "Terminating", 3),
    ];
    for (twist, desired) in twists {
        let (account, failed) = Account::out_of_stock(3).await;
        let launch = move |state: &mut State| {
            state.group("a").launch("a", 1);
            twist(state);
        };
        account.script.state().before.insert("DescribeScalingActivities", Box::new(launch));
        account.provider.delete("a", &failed, false).await.unwrap();
        account.script.state().settle();
        account.script.state().group("a").instances.retain(|instance| instance.state != "Terminating");
        assert_eq!(account.outcome(), (desired, desired));
    }
}

#[tokio::test]
async fn a_refusal_after_a_lost_reply_does_not_end_the_protection_early() {
    let (account, failed) = Account::out_of_stock(3).await;
    let lower_and_launch = |state: &mut State| {
        state.group("a").desired = 3;
        state.group("a").launch("a", 1);
    };
    account.script.state().before.insert(SET, Box::new(lower_and_launch));
    account.script.state().script(SET, [error(504, ""), error(400, "Throttling"), error(400, "Throttling")]);
    assert!(matches!(account.provider.delete("a", &failed, false).await, Err(CloudError::Failed(_))));
    account.script.state().settle();
    assert_eq!(account.outcome(), (4, 4));
}

#[tokio::test]
async fn protects_many_instances_in_batches_and_leaves_the_users_protection() {
    let mut group = Group::new("a", 120);
    (group.max, group.desired, group.instances[0].protected) = (200, 121, true);
    let account = Account::with(group).await;
    account.provider.decrease("a", 1).await.unwrap();
    assert!(std::mem::take(&mut account.script.state().group("a").instances[0].protected));
    assert_eq!(account.outcome(), (120, 120));
}

#[tokio::test]
async fn without_the_right_to_protect_demand_is_written_off_until_the_group_is_empty() {
    let (account, failed) = Account::out_of_stock(1).await;
    account.script.state().script(PROTECT, [error(403, "AccessDenied"), error(403, "AccessDenied")]);
    account.provider.delete("a", &failed, false).await.unwrap();
    let group = account.read(1).await.remove(0);
    assert_eq!((group.target, group.instances.len(), account.outcome()), (1, 1, (3, 1)));

    account.provider.increase("a", 1).await.unwrap();
    assert_eq!((account.read(1).await[0].target, account.outcome()), (2, (3, 1)));
    account.provider.decrease("a", 1).await.unwrap();
    account.delete_first().await.unwrap();
    assert_eq!(account.outcome(), (0, 0));
}

#[tokio::test]
async fn written_off_demand_that_is_met_after_all_counts_again() {
    let (account, failed) = Account::out_of_stock(1).await;
    account.script.state().script(PROTECT, [error(403, "AccessDenied")]);
    account.provider.delete("a", &failed, false).await.unwrap();
    account.script.state().settle();
    assert_eq!(account.read(5).await[0].target, 3);
}

#[tokio::test]
async fn withdraws_nothing_while_an_instance_is_pending_or_unlisted() {
    let changes: [fn(&mut Group); 2] = [|group| group.instances[0].state = "Pending:Wait", |group| group.hidden = 1];
    for change in changes {
        let (account, _) = Account::out_of_stock(3).await;
        change(account.script.state().group("a"));
        assert!(matches!(account.provider.decrease("a", 1).await, Err(CloudError::Refused(_))));
        assert_eq!(account.outcome(), (5, 3));
    }
}

#[tokio::test]
async fn during_an_instance_refresh_the_named_machine_is_the_surplus() {
    let account = Account::with(Group::new("a", 3)).await;
    account.script.state().group("a").launch("a", 1);
    account.delete_first().await.unwrap();
    account.script.state().settle();
    assert_eq!(account.outcome(), (3, 3));
}

#[tokio::test]
async fn an_unlisted_instance_counts_towards_the_surplus() {
    let mut group = Group::new("a", 4);
    group.desired = 3;
    let account = Account::with(group).await;
    account.script.state().group("a").hidden = 1;
    let last = account.script.state().nodes("a").remove(3);
    account.provider.delete("a", &[Machine::Registered(last.into())], false).await.unwrap();
    account.script.state().settle();
    assert_eq!(account.outcome(), (3, 3));
}

#[tokio::test]
async fn a_forced_deletion_at_the_groups_own_minimum_has_the_instance_replaced() {
    let mut group = Group::new("a", 2);
    group.min = 2;
    let account = Account::with(group).await;
    let lost = Machine::Unregistered(account.script.state().nodes("a").remove(0).provider_id);
    account.provider.delete("a", &[lost], true).await.unwrap();
    assert_eq!(account.outcome(), (2, 1));
}

#[tokio::test]
async fn instances_of_one_weight_are_counted_as_instances() {
    let mut group = Group::new("a", 2).weighted(&[4, 4]);
    (group.min, group.desired, group.max) = (2, 6, 22);
    let account = Account::with(group).await;
    let group = account.read(0).await.remove(0);
    assert_eq!((group.min, group.target, group.max, group.instances.len()), (1, 2, 5, 2));
    account.provider.increase("a", 2).await.unwrap();
    assert_eq!(account.outcome(), (16, 2));
    account.provider.decrease("a", 2).await.unwrap();
    account.delete_first().await.unwrap();
    account.script.state().settle();
    assert_eq!((account.read(1).await[0].target, account.outcome()), (1, (4, 1)));
}

#[tokio::test]
async fn stale_answers_undo_none_of_our_changes() {
    let settings = Settings { consistency_delay: Duration::from_hours(1), ..Script::settings() };
    let account = Account::new([("a", Group::new("a", 3))], settings).await;
    account.read(0).await;
    let before = account.script.state().groups.clone();
    account.script.state().stale = Some(before);
    let first = [Machine::Registered(account.script.state().nodes("a").remove(0).into())];

    account.provider.increase("a", 3).await.unwrap();
    account.provider.increase("a", 1).await.unwrap();
    for _ in 0..2 {
        account.provider.delete("a", &first, false).await.unwrap();
    }
    let group = account.read(0).await.remove(0);
    assert_eq!((group.target, group.instances[0].state, account.outcome()), (6, InstanceState::Deleting, (6, 2)));

    // A value that we never replaced is somebody else's change.
    account.script.state().stale = None;
    account.script.state().group("a").desired = 10;
    account.provider.increase("a", 1).await.unwrap();
    assert_eq!(account.outcome(), (11, 2));
}

#[tokio::test]
async fn a_termination_is_repeated_only_if_it_certainly_did_not_happen() {
    let account = Account::with(Group::new("a", 3)).await;
    let replies = [error(400, "Throttling"), error(400, "ScalingActivityInProgress"), error(500, "ResourceContention")];
    account.script.state().script(TERMINATE, replies.into_iter().chain([error(400, "RequestTimeout")]));
    for calls in [3, 4] {
        assert!(matches!(account.delete_first().await, Err(CloudError::Failed(_))));
        assert_eq!(account.script.state().count(TERMINATE), calls);
    }
}

#[tokio::test]
async fn after_a_lost_reply_the_next_change_waits_for_answers_to_catch_up() {
    let settings = Settings { consistency_delay: Duration::from_millis(400), ..Script::settings() };
    let account = Account::new([("a", Group::new("a", 3))], settings).await;
    account.read(0).await;
    let terminate_unseen = |state: &mut State| {
        state.stale = Some(state.groups.clone());
        state.group("a").desired = 2;
        state.group("a").instances[0].state = "Terminating";
    };
    account.script.state().before.insert(TERMINATE, Box::new(terminate_unseen));
    account.script.state().script(TERMINATE, [error(504, "")]);
    assert!(account.delete_first().await.is_err());

    let catch_up = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        account.script.state().stale = None;
    };
    futures::join!(catch_up, account.delete_first()).1.unwrap();
    assert_eq!(account.script.state().count(TERMINATE), 1);
}
