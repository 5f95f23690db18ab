//! Working only as the leader.

use std::panic::resume_unwind;

use kube_edge::{Election, Leadership, LeaseLost};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Wins the election, if there is one, and then runs `work`, which should itself end on `stop`.
///
/// The Lease is renewed on a task of its own, and handed back when `work` ends. If it is lost, `work` is dropped where it
/// stands. A standby that is stopped returns `None`.
pub(crate) async fn while_leading<T, F: Future<Output = T>>(
    election: Option<Election>,
    stop: &CancellationToken,
    work: impl FnOnce(Leadership) -> F,
) -> Result<Option<T>, LeaseLost> {
    let Some(election) = election else { return Ok(Some(work(Leadership::UNCONTESTED).await)) };
    let Some(mut leader) = stop.run_until_cancelled(election.acquire()).await else { return Ok(None) };
    let (leadership, finished) = (leader.leadership(), CancellationToken::new());
    let until_finished = finished.clone();
    let mut holding = AbortOnDropHandle::new(tokio::spawn(async move {
        if let Some(lost) = until_finished.run_until_cancelled(leader.hold()).await {
            return Err(lost);
        }
        leader.release().await;
        Ok(())
    }));
    let (value, held) = tokio::select! {
        held = &mut holding => (None, held),
        value = work(leadership) => {
            finished.cancel();
            (Some(value), holding.await)
        }
    };
    held.unwrap_or_else(|error| resume_unwind(error.into_panic())).map(|()| value)
}
