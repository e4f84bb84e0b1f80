//! Many names in one client. `scripts/bench crowds` has the full size.

use fencepost::Guard;
use fencepost_tests::until;
use futures_util::future::try_join_all;

use crate::link::is;
use crate::rig::{Kind, Rig, patient, seconds};

#[tokio::test(flavor = "multi_thread")]
async fn a_client_sends_its_renewals_together() {
    const NAMES: usize = 200;
    let rig = Rig::start(Kind::Fair).await;
    let (locks, link) = rig.faulty_client();
    let take = |number| locks.acquire(format!("name:{number}"), patient().lease(seconds(9)));
    let guards = try_join_all((0..NAMES).map(take)).await.unwrap();
    let renewals = || {
        let requests = link.0[0].seen().into_iter().filter(is("renew"));
        requests
            .map(|it| it.body.matches("\"renew\"").count())
            .sum::<usize>()
    };
    until("each to be renewed", async || renewals() >= NAMES).await;
    assert!(link.count("renew") < NAMES / 10, "{}", link.count("renew"));
    try_join_all(guards.iter().map(Guard::release))
        .await
        .unwrap();
}
