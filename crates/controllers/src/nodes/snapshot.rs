//! `/snapshotz`: the inputs of one decision, from which `plan --replay` makes it again.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;

use super::decider::Message;
use super::health::Health;

pub(super) fn route(inbox: Sender<Message>, health: Health) -> Router {
    // A snapshot copies the whole model.
    let turn = Arc::new(Semaphore::new(1));
    let snapshot = move || async move {
        let unavailable = (StatusCode::SERVICE_UNAVAILABLE, "this replica is not deciding; ask the leader");
        let turn =
            turn.try_acquire_owned().map_err(|_| (StatusCode::TOO_MANY_REQUESTS, "a snapshot is being taken"))?;
        if !health.has_started() {
            return Err(unavailable);
        }
        let (reply, recording) = oneshot::channel();
        inbox.send(Message::Record(reply)).map_err(|_| unavailable)?;
        let recording = recording.await.map_err(|_| unavailable)?;
        match spawn_blocking(move || (serde_json::to_vec(&recording), turn)).await {
            Ok((Ok(json), _)) => Ok(([(CONTENT_TYPE, "application/json")], json)),
            _ => Err((StatusCode::INTERNAL_SERVER_ERROR, "the snapshot could not be written")),
        }
    };
    Router::new().route("/snapshotz", get(snapshot))
}
