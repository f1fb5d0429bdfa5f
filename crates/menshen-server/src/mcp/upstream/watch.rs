//! What a client has asked of a server for the whole conversation. It is said in the server's era, and said again to
//! each new line.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Link;
use super::exchange::Terms;
use super::line::Line;
use crate::mcp::locked;
use crate::mcp::wire::{Era, Fields, Hello, Reply};

const PATIENCE: Duration = Duration::from_secs(2);
const FOR_EVER: Duration = Duration::from_hours(24 * 365);
const MAX_WATCHED: usize = 10_000;

#[derive(Default)]
pub(super) struct Wishes {
    /// The parameters of the client's own.
    pub handshake: Option<Fields>,
    log_level: Option<String>,
    uris: BTreeSet<String>,
    tasks: BTreeSet<String>,
    /// Of the client that listens for changes.
    listener: Option<Arc<Hello>>,
    stream: Option<AbortOnDropHandle<()>>,
}

impl Link {
    pub fn remember_handshake(&self, params: Fields) {
        locked(&self.wishes).handshake = Some(params);
    }

    pub fn log_level(&self) -> Option<String> {
        locked(&self.wishes).log_level.clone()
    }

    pub fn remember_log_level(&self, level: Option<String>) {
        locked(&self.wishes).log_level = level;
    }

    /// Tells whether it is watched now.
    pub fn remember_resource(&self, uri: &str, is_watched: bool) -> bool {
        let uris = &mut locked(&self.wishes).uris;
        match is_watched {
            true if uris.len() < MAX_WATCHED => drop(uris.insert(uri.to_owned())),
            true => {}
            false => drop(uris.remove(uri)),
        }
        uris.contains(uri)
    }

    pub fn remember_task(&self, id: &str) {
        locked(&self.wishes).tasks.insert(id.to_owned());
    }

    /// From now on, changes to the lists and to what is remembered arrive as strays.
    pub async fn listen(&self, hello: &Arc<Hello>) {
        locked(&self.wishes).listener = Some(Arc::clone(hello));
        if let Some(line) = self.live() {
            self.repeat_wishes(&line).await;
        }
    }

    pub(super) async fn repeat_wishes(&self, line: &Arc<Line>) {
        let (listener, level, uris, tasks) = {
            let wishes = locked(&self.wishes);
            (wishes.listener.clone(), wishes.log_level.clone(), wishes.uris.clone(), wishes.tasks.clone())
        };
        let hello = listener.clone().unwrap_or_else(|| Arc::new(Hello::of_handshake(&Fields::default())));
        if line.era(&hello) == Era::Legacy {
            let level = level.map(|level| ("logging/setLevel", json!({ "level": level })));
            let wishes = level
                .into_iter()
                .chain(uris.iter().map(|uri| ("resources/subscribe", json!({ "uri": uri }))));
            futures_util::future::join_all(wishes.map(|(method, params)| wish(line, method, params, &hello)))
                .await;
        } else if listener.is_some() {
            let mut filter =
                json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true });
            for (name, items) in [("resourceSubscriptions", uris), ("taskIds", tasks)]
                .into_iter()
                .filter(|(_, all)| !all.is_empty())
            {
                filter[name] = json!(items);
            }
            let terms = Terms { hello: &hello, patience: FOR_EVER, headers: Vec::new(), is_clients: false };
            let mut stream =
                line.start("subscriptions/listen", Fields::of(json!({ "notifications": filter })), terms);
            // The stream before it stays until this one is acknowledged, so that nothing falls between them.
            if !matches!(
                timeout(PATIENCE, stream.next()).await,
                Ok(Err(_) | Ok(crate::mcp::wire::Message::Response { .. }))
            ) {
                locked(&self.wishes).stream =
                    Some(AbortOnDropHandle::new(tokio::spawn(async move { drop(stream.reply().await) })));
            }
        }
    }
}

async fn wish(line: &Arc<Line>, method: &str, params: Value, hello: &Hello) -> Option<Reply> {
    line.request(method, Fields::of(params), hello, PATIENCE).await.ok()
}
