//! The feed of what has changed, and the wait for its next event.

mod pacing;

use std::sync::Arc;

use fencepost::runtime::first;
use fencepost_service::Code::CursorExpired;
use fencepost_service::{EventQuery, Events, Result};

use self::pacing::{Pacing, Turns};
use crate::route::{Call, Query, Route};

pub fn route() -> Route {
    // Sandboxes have their own, so that strangers cannot slow the deployment's followers.
    let turns = Arc::<[Turns; 2]>::default();
    Route::new("GET /v1/events", "listEvents", move |call, Query(query)| {
        follow(call, query, turns.clone())
    })
    .about(
        "Follow what changes. Send `next` back as `after`, and you see each event once, and those \
         of one key in order. Ignore the types that you do not know.",
    )
    .refuses(&[CursorExpired])
}

/// A commit on another instance tells this one nothing, so a follower that waits looks again and again.
async fn follow(call: Arc<Call>, mut query: EventQuery, turns: Arc<[Turns; 2]>) -> Result<Events> {
    let (mut service, scope) = (call.service()?.clone(), &call.scope);
    let mut pacing = Pacing::new(
        &*scope.runtime,
        &turns[usize::from(call.caller()?.is_stranger)],
        query.wait_ms.map_or(0, |ms| ms.get() as u64),
        service.settings.call_budget.unwrap_or(u32::MAX),
    );
    let mut interrupted = first(scope.connection.closed(), scope.connection.stopping());
    loop {
        let page = service.events(&query).await?;
        if !page.items.is_empty() {
            return Ok(page);
        }
        // In a Worker, the request may have a connection of its own. It must not keep that idle.
        service.database.close().await;
        let give_up = async {
            (&mut interrupted).await;
            false
        };
        if !first(give_up, pacing.next_look()).await {
            return Ok(page);
        }
        // `now` must not move on with each look.
        query.after = Some(page.next.parse().expect("`next` is a cursor"));
        service.settings.call_budget = Some(pacing.calls_left());
    }
}
