//! The updater's flags.

use controllers::vertical::UpdaterConfig;

use super::{require, require_positive};
use crate::flags::Binder;

pub(super) struct UpdaterFlags(UpdaterConfig);

impl Default for UpdaterFlags {
    fn default() -> Self {
        let mut config = UpdaterConfig::default();
        config.lease.namespace.clear();
        Self(config)
    }
}

impl UpdaterFlags {
    #[rustfmt::skip]
    pub(super) fn bind(&mut self, flags: &mut Binder) {
        let UpdaterConfig { interval, needs_webhook, lease, lease_timeout, settings } = &mut self.0;
        flags.heading("Updater");
        flags.one("updater-interval", interval, "How often to go through the pods");
        flags.one("pod-update-threshold", &mut settings.update_threshold, "Smallest relative change for which a pod within its bounds is updated");
        flags.one("in-recommendation-bounds-eviction-lifetime-threshold", &mut settings.lifetime_threshold, "How long a pod within its bounds runs before it may be disrupted");
        flags.one("evict-after-oom-threshold", &mut settings.quick_oom_threshold, "A kill for memory this soon after starting gets a pod updated at once");
        flags.one("min-replicas", &mut settings.min_replicas, "Disrupt no pod of an owner with fewer live pods");
        flags.one("eviction-tolerance", &mut settings.eviction_tolerance, "Share of an owner's pods that may be down at once");
        flags.one("eviction-rate-limit", &mut settings.rate_limit, "Evictions a second; 0 or less for no limit");
        flags.one("eviction-rate-burst", &mut settings.rate_burst, "Evictions that may go at once");
        flags.one("use-admission-controller-status", needs_webhook, "Disrupt pods only while the webhook renews its Lease");
        flags.one("admission-controller-status-lease-name", &mut lease.name, "That Lease, when the webhook runs in another process");
        flags.one("admission-controller-status-lease-namespace", &mut lease.namespace, "Its namespace, if not $NAMESPACE or else kube-system");
        flags.one("admission-controller-status-lease-timeout", lease_timeout, "How long a renewal counts for");
        flags.no_effect::<bool>("in-place-skip-disruption-budget");
    }

    pub(super) fn into_config(self) -> anyhow::Result<UpdaterConfig> {
        require_positive("updater-interval", self.0.interval)?;
        require_positive("admission-controller-status-lease-timeout", self.0.lease_timeout)?;
        require(
            (0.0..=1.0).contains(&self.0.settings.eviction_tolerance),
            "eviction-tolerance",
            "must be from 0 to 1",
        )?;
        Ok(self.0)
    }
}
