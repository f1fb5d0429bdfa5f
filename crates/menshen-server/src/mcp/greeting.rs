//! The handshake and discovery, and the small requests that carry no data.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::client::Turn;
use super::connection::{Connection, Offer, refusal_error};
use super::locked;
use super::upstream::{Kind, Line, Link};
use super::wire::{Era, Fields, Hello, Message, Reply, SERVER_KEY, own_name, versions};
use crate::notes::note;

/// A server that takes longer is left out for now, so that it holds up no other.
pub const SHARED_PATIENCE: Duration = Duration::from_secs(5);

impl Connection {
    pub(super) async fn greet(self: &Arc<Self>, turn: &mut Turn, method: &str, params: Fields) -> Reply {
        if method == "initialize" {
            turn.hello = Arc::new(Hello::of_handshake(&params));
            *locked(&self.hello) = Some(Arc::clone(&turn.hello));
        }
        if let Some(link) = self.transparent() {
            let result = self.pass_on(turn, &link, method, params.clone()).await?;
            if method == "initialize" {
                link.remember_handshake(params);
            }
            return Ok(result);
        }
        let standing = turn.standing.clone();
        if let Ok(outlook) = self.gateway.work(true, move || standing.outlook()).await {
            locked(&self.outlook).get_or_insert(outlook);
        }
        let (era, mut capabilities, mut instructions) = (turn.hello.era, json!({}), Vec::new());
        for (link, line) in self.ready_lines(turn).await? {
            let Some(greeting) = line.as_ref().and_then(|line| line.greeting.get()) else {
                // It may come later, with any of these.
                merge(
                    &mut capabilities,
                    json!({ "prompts": { "listChanged": true }, "resources": { "listChanged": true } }),
                );
                continue;
            };
            let mut offered = greeting.result.child("capabilities");
            offered.retain(|name| {
                greeting.era == era || !["tasks", "extensions", "experimental"].contains(&name)
            });
            merge(&mut capabilities, json!(offered));
            let is_one_of_many = matches!(self.offer, Offer::All) && link.server.has_prefix;
            let heading = if is_one_of_many {
                format!("For names that start with {}__:\n", link.server.name)
            } else {
                String::new()
            };
            instructions.extend(greeting.result.text("instructions").map(|text| heading + &text));
        }
        merge(&mut capabilities, json!({ "tools": { "listChanged": true } }));
        let mut result = Fields::of(match era {
            Era::Legacy => {
                json!({ "protocolVersion": turn.hello.version, "capabilities": capabilities, "serverInfo": own_name() })
            }
            Era::Modern => json!({
                "supportedVersions": versions(), "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private",
                "_meta": { SERVER_KEY: own_name() },
            }),
        });
        if !instructions.is_empty() {
            result.set("instructions", instructions.join("\n\n"));
        }
        Ok(result)
    }

    /// The servers of which the caller may use anything. No other is started.
    pub(super) async fn reachable(&self, turn: &Turn) -> Result<Vec<Arc<Link>>, Fields> {
        let (standing, mut links) = (turn.standing.clone(), self.links(&turn.standing.gate));
        let narrow = move || {
            let (caller, policy) =
                (standing.gate.caller(&standing.identity), standing.gate.sound_policy().ok());
            links.retain(|link| {
                policy
                    .zip(caller.as_ref())
                    .is_some_and(|(policy, caller)| policy.may_reach(caller, &link.server))
            });
            links
        };
        self.gateway.work(true, narrow).await.map_err(|refusal| refusal_error(&refusal))
    }

    /// Each reachable server, with its line if that is up in time.
    pub(super) async fn ready_lines(
        &self,
        turn: &Turn,
    ) -> Result<Vec<(Arc<Link>, Option<Arc<Line>>)>, Fields> {
        let ready = self.reachable(turn).await?.into_iter().map(async |link| {
            let patience =
                if matches!(self.offer, Offer::All) { SHARED_PATIENCE } else { link.server.patience };
            let was_live = link.live().is_some();
            let line = match timeout(patience, link.line(&turn.hello)).await {
                Ok(line) => line.inspect_err(|fault| note(fault.sentence(&link.server.name, true))).ok(),
                Err(_) => (self.announce_when_ready(&link, &turn.hello), None).1,
            };
            // A modern server tells of changes only when it is asked to.
            if !was_live && turn.hello.era == Era::Legacy {
                link.listen(&turn.hello).await;
            }
            (link, line)
        });
        Ok(join_all(ready).await)
    }

    fn announce_when_ready(&self, link: &Arc<Link>, hello: &Arc<Hello>) {
        let (link, hello) = (Arc::clone(link), Arc::clone(hello));
        tokio::spawn(async move {
            if let Ok(line) = link.line(&hello).await {
                for kind in [Kind::Tools, Kind::Prompts, Kind::Resources]
                    .into_iter()
                    .filter(|kind| line.offers(kind.capability()))
                {
                    line.stray(Message::notification(kind.change(), json!({}))).await;
                }
            }
        });
    }

    /// `ping` and `logging/setLevel`.
    pub(super) async fn keep_house(self: &Arc<Self>, turn: &mut Turn, method: &str, params: Fields) -> Reply {
        let (level, links) =
            (params.text("level").filter(|_| method != "ping"), self.links(&turn.standing.gate));
        links.iter().filter(|_| level.is_some()).for_each(|link| link.remember_log_level(level.clone()));
        if let Some(link) = self.transparent() {
            return self.pass_on(turn, &link, method, params).await;
        }
        let told = links
            .iter()
            .filter_map(|link| link.live())
            .filter(|line| level.is_some() && line.era(&turn.hello) == Era::Legacy);
        let hello = &turn.hello;
        join_all(
            told.map(async |line| drop(line.request(method, params.clone(), hello, SHARED_PATIENCE).await)),
        )
        .await;
        Ok(Fields::default())
    }
}

/// What any server can do, the gateway can.
fn merge(all: &mut Value, more: Value) {
    match (all, more) {
        (Value::Object(all), Value::Object(more)) => {
            more.into_iter().for_each(|(name, more)| merge(all.entry(name).or_insert(Value::Null), more))
        }
        (all @ (Value::Null | Value::Bool(false)), more) => *all = more,
        _ => {}
    }
}
