//! What a connection sends, as an HTTP response: one JSON message if that is all, else a stream of events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use futures_util::stream::{self, StreamExt};
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::exchange::response;
use crate::mcp::client::Outgoing;
use crate::mcp::wire::{HEADER_MISMATCH, METHOD_NOT_FOUND, MISSING_CAPABILITY, UNSUPPORTED_VERSION};

/// Only a write shows that a client has hung up, which is how a modern one cancels.
const WATCHFUL: Duration = Duration::from_millis(500);
/// Proxies close a stream that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

struct Events {
    next: Option<Outgoing>,
    outgoing: Receiver<Outgoing>,
    silence: Duration,
    /// Cancels the request, unless it has had its answer.
    hang_up: Option<DropGuard>,
    until: CancellationToken,
}

/// With `cancel`, hanging up cancels the request, and an error sets the status.
pub async fn answer(mut outgoing: Receiver<Outgoing>, cancel: Option<CancellationToken>) -> Response {
    let (is_modern, hang_up) = (cancel.is_some(), cancel.map(CancellationToken::drop_guard));
    let silence = if is_modern { WATCHFUL } else { KEEP_ALIVE };
    match timeout(2 * WATCHFUL, outgoing.recv()).await.ok().flatten() {
        Some(Outgoing { line, ending: Some(code) }) => {
            hang_up.map(DropGuard::disarm);
            let status = match code.filter(|_| is_modern) {
                Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
                Some(HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            };
            response(status, "application/json", line)
        }
        next => events(Events { next, outgoing, silence, hang_up, until: CancellationToken::new() }),
    }
}

pub fn standing(outgoing: Receiver<Outgoing>, until: CancellationToken) -> Response {
    events(Events { next: None, outgoing, silence: KEEP_ALIVE, hang_up: None, until })
}

fn events(events: Events) -> Response {
    let later = stream::unfold(Some(events), async |events| {
        let mut events = events?;
        let next = match events.next.take() {
            Some(next) => Ok(Some(next)),
            None => events.until.run_until_cancelled(timeout(events.silence, events.outgoing.recv())).await?,
        };
        let Ok(next) = next else { return Some((vec![Bytes::from_static(b":\n\n")], Some(events))) };
        let Outgoing { line, ending } = next?;
        let parts =
            vec![Bytes::from_static(b"event: message\ndata: "), line.into(), Bytes::from_static(b"\n")];
        events.hang_up.take_if(|_| ending.is_some()).map(DropGuard::disarm);
        Some((parts, ending.is_none().then_some(events)))
    });
    let parts = stream::iter([Bytes::from_static(b":\n\n")]).chain(later.flat_map(stream::iter));
    let mut response =
        response(StatusCode::OK, "text/event-stream", Body::from_stream(parts.map(Ok::<_, Infallible>)));
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
