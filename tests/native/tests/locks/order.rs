//! First come, first served.

use std::sync::{Arc, Mutex};

use crate::rig::{Kind, Rig, Scene, patient};

#[tokio::test(flavor = "multi_thread")]
async fn fifty_waiters_on_redis_are_served_in_arrival_order() {
    let rig = Rig::start(Kind::Fair).await;
    let scene = Scene { rig, name: "x" };
    let holder = scene.take(patient()).await;
    let served = Arc::new(Mutex::new(Vec::new()));
    let mut waiters = Vec::new();
    for arrival in 0..50 {
        let (waiter, served) = (scene.join_queue(patient()).await, served.clone());
        waiters.push(tokio::spawn(async move {
            let guard = waiter.await.unwrap().unwrap();
            served.lock().unwrap().push(arrival);
            guard.release().await.unwrap();
        }));
    }
    holder.release().await.unwrap();
    futures_util::future::try_join_all(waiters).await.unwrap();
    assert_eq!(*served.lock().unwrap(), Vec::from_iter(0..50));
}
