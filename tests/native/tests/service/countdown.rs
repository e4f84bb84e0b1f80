//! `redis-lua`.

use std::sync::atomic::Ordering::Relaxed;

use fencepost_service::{Code, Strategy};
use fencepost_tests::{RedisServer, until};

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, code};

struct Sale {
    rig: Rig,
    redis: RedisServer,
}

impl Sale {
    async fn of(units: i64) -> Self {
        let mut rig = Rig::new(Engine::Postgres, Strategy::RedisLua).await;
        let redis = RedisServer::start();
        rig.redis_url = Some(redis.url().into());
        rig.ok(set("tea", units)).await;
        Self { rig, redis }
    }

    fn key(&self) -> String {
        format!("fencepost:countdown:{}:stock:tea:tests", self.rig.tenant)
    }

    /// Stores a count that outlasts the test, so that only the service can end it.
    async fn pin(&self, count: &str) {
        self.redis.command(&["SET", &self.key(), count]).await;
    }
}

#[tokio::test]
async fn the_surplus_is_turned_away_for_a_second_at_most() {
    let sale = Sale::of(0).await;
    let rig = &sale.rig;
    until("a buyer to be turned away by Redis", async || {
        let written = rig.write(decrease("tea", 1)).await;
        assert_eq!(code(&written), Some(Code::InsufficientStock));
        let life_ms = sale.redis.command(&["PTTL", &sale.key()]).await;
        let life_ms = life_ms.as_i64().unwrap();
        // -1 is a key that never expires, and -2 is no key.
        assert!(life_ms != -1 && life_ms <= 1000, "{life_ms} ms");
        written.trace.database_calls == 0 && life_ms > 0
    })
    .await;

    // A deployment with another strategy does not tell Redis.
    let mut outsider = rig.clone();
    outsider.settings.strategy = Strategy::Optimistic;
    outsider.ok(set("tea", 1)).await;
    let buy = async || rig.write(decrease("tea", 1)).await.result.is_ok();
    until("the count to run out", buy).await;
}

#[tokio::test]
async fn a_restock_or_a_failed_commit_drops_the_count() {
    let sale = Sale::of(0).await;
    let rig = &sale.rig;
    sale.pin("0").await;
    rig.ok(increase("tea", 2)).await;
    rig.ok(decrease("tea", 1)).await;

    sale.pin("1").await;
    rig.tap.set_down(true);
    assert_eq!(
        rig.refused(decrease("tea", 1)).await.code,
        Code::Unavailable
    );
    rig.tap.set_down(false);
    rig.ok(decrease("tea", 1)).await;
    assert_eq!(rig.level("tea").await, (0, 0));
}

#[tokio::test]
async fn a_count_from_before_a_restock_is_not_stored() {
    let sale = Sale::of(1).await;
    let pause = sale.rig.tap.pause_after_next_commit();
    tokio::join!(sale.rig.ok(decrease("tea", 1)), async {
        pause.reached.notified().await;
        sale.redis.command(&["DEL", &sale.key()]).await;
        pause.resume.notify_one();
    });
    assert!(sale.redis.command(&["GET", &sale.key()]).await.is_null());
}

#[tokio::test]
async fn a_wrong_wiped_or_dead_redis_oversells_nothing() {
    let sale = Sale::of(2).await;
    let rig = &sale.rig;
    rig.ok(decrease("tea", 1)).await;
    sale.redis.kill();
    let sent = rig.shared.sent.load(Relaxed);
    assert_eq!(
        rig.refused(decrease("tea", 1)).await.code,
        Code::Unavailable
    );
    assert_eq!(rig.shared.sent.load(Relaxed), sent);
    sale.redis.restart();
    let buy = async || rig.write(decrease("tea", 1)).await.result.is_ok();
    until("Redis to be back", buy).await;
    sale.pin("100").await;
    let refusal = rig.refused(decrease("tea", 1)).await;
    assert_eq!(refusal.code, Code::InsufficientStock);
    assert_eq!(rig.level("tea").await, (0, 0));
}

#[tokio::test]
async fn a_repeat_gets_its_answer_after_the_sale_is_over() {
    let sale = Sale::of(1).await;
    let first = sale.rig.write_once("k", decrease("tea", 1)).await;
    sale.pin("0").await;
    let repeat = sale.rig.write_once("k", decrease("tea", 1)).await;
    assert_eq!(body(&repeat), body(&first));
}
