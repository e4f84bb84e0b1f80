//! What a write spends on its lock, counted at the servers.

use fencepost::Locks;
use fencepost::redis::Redis;
use fencepost::store::Redlock;
use fencepost_service::{Code, Strategy};
use fencepost_tests::{Proxy, RedisServer, TOKEN};

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::Rig;

#[tokio::test]
async fn the_budget_covers_every_node_and_every_retry() {
    const BUDGET: usize = 30;
    let servers = [(); 3].map(|()| RedisServer::start());
    let proxies = servers.each_ref().map(|server| Proxy::start(server.url()));
    let nodes = proxies
        .iter()
        .map(|it| Redis::new(it.url(), TOKEN).unwrap());
    let locks = Locks::new(Redlock::new(nodes.collect()).unwrap());
    let sent = || {
        let steps = proxies
            .iter()
            .map(|it| it.count(|seen| seen.body.contains("EVALSHA")));
        steps.sum::<usize>()
    };
    let rival = Rig::new(Engine::Postgres, Strategy::Optimistic).await;
    rival.ok(set("tea", 100)).await;
    let mut rig = rival.clone();
    rig.locks = Some(locks);
    rig.settings.strategy = Strategy::Redlock;
    rig.settings.call_budget = Some(BUDGET as u32);

    let mut pause = rig.tap.pause_next_commit();
    let spoil_each_commit = async {
        loop {
            pause.reached.notified().await;
            assert!(sent() <= BUDGET, "{} requests", sent());
            rival.crowd([decrease("tea", 1)]).await;
            std::mem::replace(&mut pause, rig.tap.pause_next_commit())
                .resume
                .notify_one();
        }
    };
    let written = tokio::select! {
        written = rig.write(decrease("tea", 1)) => written,
        () = spoil_each_commit => unreachable!(),
    };
    let refusal = written.result.unwrap_err();
    assert_eq!(refusal.code, Code::Busy);
    assert!(refusal.to_string().contains("SUBREQUEST_LIMIT"));
    assert!(written.trace.attempts > 1 && sent() <= BUDGET);
}
