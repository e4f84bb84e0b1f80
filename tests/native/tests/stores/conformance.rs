//! What every store promises when nothing goes wrong.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use fencepost::ErrorKind::{Busy, Cancelled, Invalid, Lost, Unsupported};
use fencepost::{Lease, LocalRequest, Mode};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::rig::{Kind, Scene, assert_fails, brief, eventually, patient, seconds, try_once};
use crate::runner::{Case, cases};

pub const CASES: &[Case] = cases![
    clients_exclude_each_other_and_fences_rise,
    tasks_on_one_client_take_turns_in_call_order,
    a_try_and_a_deadline_leave_no_trace,
    a_cancelled_wait_leaves_the_queue,
    a_dropped_guard_releases,
    renewal_outlasts_the_lease,
    an_unrenewed_lease_is_lost,
    extending_never_shortens,
    reentry_goes_through_the_lease,
    reentry_needs_a_lease_as_strict_as_its_mode if has_queue,
    several_names_are_all_or_none,
    several_names_have_one_fence_that_beats_every_earlier_holder if has_fences,
    opposite_orders_do_not_deadlock,
    earlier_names_are_renewed_during_the_wait,
    inspect_and_query_tell_who_holds_and_waits,
    inspect_tells_a_label_and_the_time_held,
    list_tells_the_names_in_use,
    a_holder_past_its_longest_hold_is_not_renewed,
    a_lease_moves_to_another_client,
    a_lease_that_is_delivered_twice_has_one_holder,
    closing_cancels_waits_and_tells_holders,
    any_text_is_a_name_of_its_own,
    bad_input_is_refused,
    readers_share_and_do_not_starve_a_writer if has_queue,
    a_semaphore_admits_its_permits if has_queue,
    a_thief_goes_first if has_queue,
];

async fn clients_exclude_each_other_and_fences_rise(scene: Scene) {
    let (counter, last_fence) = (&AtomicU64::new(0), &AtomicU64::new(0));
    let has_fences = scene.kind.has_fences();
    let increment = |lease: Lease| async move {
        let read = counter.load(SeqCst);
        sleep(Duration::from_millis(20)).await;
        counter.store(read + 1, SeqCst);
        assert_eq!(lease.fence().is_some(), has_fences);
        if let Some(fence) = lease.fence() {
            assert!(last_fence.swap(fence, SeqCst) < fence && fence < 1 << 53);
        }
    };
    let client = |_| async {
        let locks = scene.client();
        for _ in 0..2 {
            locks
                .with_lock(scene.name, patient(), increment)
                .await
                .unwrap();
        }
    };
    join_all((0..5).map(client)).await;
    assert_eq!(counter.load(SeqCst), 10);
}

async fn tasks_on_one_client_take_turns_in_call_order(scene: Scene) {
    let (locks, turn) = (scene.client(), &AtomicU64::new(0));
    let task = |number| {
        locks.with_lock(scene.name, patient(), move |_| async move {
            sleep(Duration::from_millis(10)).await;
            assert_eq!(turn.load(SeqCst), number);
            sleep(Duration::from_millis(10)).await;
            turn.store(number + 1, SeqCst);
        })
    };
    assert!(join_all((0..6).map(task)).await.iter().all(Result::is_ok));

    let both = [patient(), try_once()].map(|options| locks.acquire(scene.name, options));
    let [first, second] = join_all(both).await.try_into().unwrap();
    assert_fails(second, Busy);
    first.unwrap().release().await.unwrap();
}

async fn a_try_and_a_deadline_leave_no_trace(scene: Scene) {
    let holder = scene.take(try_once()).await;
    scene.assert_busy().await;
    let short_wait = patient().wait(Duration::from_millis(300));
    let message = assert_fails(
        scene
            .tolerant_client()
            .acquire(scene.name, short_wait)
            .await,
        Busy,
    );
    assert!(message.contains(scene.name));
    holder.release().await.unwrap();
    scene.assert_free().await;
}

async fn a_cancelled_wait_leaves_the_queue(scene: Scene) {
    let holder = scene.take(patient()).await;
    let waiter = scene.join_queue(patient()).await;
    waiter.abort();
    assert!(waiter.await.unwrap_err().is_cancelled());
    holder.release().await.unwrap();
    scene.assert_free().await;
}

async fn a_dropped_guard_releases(scene: Scene) {
    let guard = scene.take(patient()).await;
    let lease = Lease::clone(&guard);
    drop(guard);
    assert!(!lease.is_held());
    scene.assert_free().await;
}

async fn renewal_outlasts_the_lease(scene: Scene) {
    let guard = scene.take(patient().lease(seconds(4))).await;
    sleep(seconds(6)).await;
    scene.assert_busy().await;
    guard.release().await.unwrap();
}

async fn an_unrenewed_lease_is_lost(scene: Scene) {
    let locks = scene.client();
    let outlived = locks.with_lock(scene.name, brief(), |lease| async move {
        assert_eq!(lease.lost().await.kind(), Lost);
        assert_fails(lease.extend(seconds(60)).await, Lost);
    });
    assert_fails(outlived.await, Lost);
    scene.assert_free().await;
}

async fn extending_never_shortens(scene: Scene) {
    let guard = scene.take(brief()).await;
    guard.extend(seconds(300)).await.unwrap();
    guard.extend(seconds(1)).await.unwrap();
    sleep(seconds(5)).await;
    scene.assert_busy().await;
    guard.release().await.unwrap();
}

async fn reentry_goes_through_the_lease(scene: Scene) {
    let locks = scene.client();
    let guard = locks
        .acquire([scene.name, "reentry:2"], patient())
        .await
        .unwrap();
    let inner = guard.reenter("reentry:2", |lease| async move { lease.names().count() });
    assert_eq!(inner.await.unwrap(), 1);
    assert_fails(guard.reenter("other", |_| async {}).await, Invalid);
    assert_fails(locks.acquire("reentry:2", try_once()).await, Busy);
    guard.release().await.unwrap();
}

async fn reentry_needs_a_lease_as_strict_as_its_mode(scene: Scene) {
    for (held, wanted, is_allowed) in [
        (Mode::Shared, Mode::Exclusive, false),
        (Mode::Shared, Mode::Permits(2), false),
        (Mode::Permits(2), Mode::Exclusive, false),
        (Mode::Permits(2), Mode::Shared, true),
        (Mode::Exclusive, Mode::Shared, true),
    ] {
        let guard = scene.take(patient().mode(held)).await;
        let inner = guard.reenter_as(scene.name, wanted, |_| async {}).await;
        assert_eq!(inner.is_ok(), is_allowed, "{wanted:?} under {held:?}");
        if held != Mode::Exclusive {
            let by_default = guard.reenter(scene.name, |_| async { panic!("it ran") });
            assert!(assert_fails::<()>(by_default.await, Invalid).contains("mode"));
        }
        guard.release().await.unwrap();
    }
}

async fn several_names_have_one_fence_that_beats_every_earlier_holder(scene: Scene) {
    let (locks, [a, b]) = (scene.client(), ["one fence:a", "one fence:b"]);
    let first = locks.acquire(b, patient()).await.unwrap();
    let second = tokio::spawn(locks.acquire(b, patient()));
    eventually(|| locks.query().len() == 2).await;
    // It takes `a` at once, and `b` after a grant that comes later than that.
    let both = tokio::spawn(locks.acquire([a, b], patient()));
    eventually(|| locks.query().len() == 4).await;
    first.release().await.unwrap();
    let second = second.await.unwrap().unwrap();
    second.release().await.unwrap();

    let both = both.await.unwrap().unwrap();
    assert!(both.fence() > second.fence());
    assert!(both.fences().all(|(_, fence)| fence == both.fence()));
    both.release().await.unwrap();
    assert!(locks.acquire(a, patient()).await.unwrap().fence() > both.fence());
}

async fn several_names_are_all_or_none(scene: Scene) {
    let locks = scene.client();
    let holder = scene.take(patient()).await;
    assert_fails(
        locks.acquire([scene.name, "a free one"], try_once()).await,
        Busy,
    );
    let twice = locks
        .acquire(["a free one", "a free one"], patient())
        .await
        .unwrap();
    assert_eq!(Vec::from_iter(twice.names()), ["a free one"]);
    holder.release().await.unwrap();
}

async fn opposite_orders_do_not_deadlock(scene: Scene) {
    let client = |names: [&'static str; 2]| {
        let locks = scene.client();
        async move {
            for _ in 0..2 {
                locks.acquire(names, patient()).await?.release().await?;
            }
            Ok::<_, fencepost::Error>(())
        }
    };
    let results = join_all([["left", "right"], ["right", "left"]].map(client)).await;
    assert!(results.iter().all(Result::is_ok), "{results:?}");
}

async fn earlier_names_are_renewed_during_the_wait(scene: Scene) {
    let holder = scene.take(patient()).await;
    let options = brief();
    let both = tokio::spawn(
        scene
            .client()
            .acquire([scene.name, "an earlier one"], options),
    );
    sleep(seconds(6)).await;
    holder.release().await.unwrap();
    let both = both.await.unwrap().unwrap();
    both.extend(seconds(60)).await.unwrap();
    both.release().await.unwrap();
}

async fn inspect_and_query_tell_who_holds_and_waits(scene: Scene) {
    let locks = scene.client();
    assert!(locks.inspect(scene.name).await.unwrap().holders.is_empty());
    let holder = locks.acquire(scene.name, patient()).await.unwrap();
    let waiter = tokio::spawn(locks.acquire(scene.name, patient()));
    let request = |is_held| LocalRequest {
        name: scene.name.into(),
        mode: Mode::Exclusive,
        is_held,
    };
    eventually(|| locks.query() == [request(true), request(false)]).await;

    let [seen] = locks
        .inspect(scene.name)
        .await
        .unwrap()
        .holders
        .try_into()
        .unwrap();
    assert!((200_000..=300_000).contains(&seen.expires_in_ms.unwrap()));
    if scene.kind.has_queue() {
        assert_eq!(seen.fence, holder.fence());
        scene.until_waiting(1).await;
    }
    holder.release().await.unwrap();
    waiter.await.unwrap().unwrap().release().await.unwrap();
    assert_eq!(locks.query(), []);
}

async fn inspect_tells_a_label_and_the_time_held(scene: Scene) {
    let (locks, label) = (scene.client(), "wéb-3 \"job\" 🔒 %s");
    let torn = locks.labelled("a\tb").acquire(scene.name, patient()).await;
    assert!(assert_fails(torn, Invalid).contains("label"));
    let guard = locks
        .labelled(label)
        .acquire(scene.name, patient())
        .await
        .unwrap();
    sleep(Duration::from_millis(200)).await;
    let _resumed = locks.resume(&guard.detach()).await.unwrap();
    let holder = locks.inspect(scene.name).await.unwrap().holders.remove(0);
    assert_eq!(
        holder.label.as_deref(),
        scene.kind.has_queue().then_some(label)
    );
    assert_eq!(holder.held_for_ms >= Some(190), scene.kind.has_queue());
}

async fn list_tells_the_names_in_use(scene: Scene) {
    let locks = scene.client();
    if !scene.kind.has_queue() || scene.kind == Kind::Remote {
        assert_fails(locks.list("").await, Unsupported);
        return;
    }
    let prefix = "l[i]st*%_\\é:";
    let [a, b, released] = ["a", "🔒", "released"].map(|end| format!("{prefix}{end}"));
    let _held = locks
        .acquire([&b, &a, "list:a", "l[j"], patient())
        .await
        .unwrap();
    locks
        .with_lock(&released, patient(), |_| async {})
        .await
        .unwrap();
    assert_eq!(locks.list(prefix).await.unwrap(), [a.clone(), b]);
    assert_eq!(locks.list(&a).await.unwrap(), [&*a]);
    let all = locks.list("").await.unwrap();
    assert!(all.is_sorted() && all.contains(&a) && !all.contains(&released));
}

async fn a_holder_past_its_longest_hold_is_not_renewed(scene: Scene) {
    let hung = scene
        .take(patient().lease(seconds(4)).max_hold(seconds(2)))
        .await;
    scene.assert_free().await;
    assert!(!hung.is_held());
}

async fn a_lease_moves_to_another_client(scene: Scene) {
    let guard = scene
        .client()
        .acquire([scene.name, "moved:2"], patient())
        .await
        .unwrap();
    let fence = guard.fence();
    let lease = guard.detach();
    scene.assert_busy().await;

    let (other, closed) = (scene.client(), scene.client());
    closed.close();
    assert_fails(closed.resume(&lease).await, Cancelled);
    assert_fails(other.resume(&lease[..lease.len() / 2]).await, Invalid);
    let resumed = other.resume(&format!(" {lease}\r\n")).await.unwrap();
    assert_eq!((resumed.fence(), resumed.names().count()), (fence, 2));
    resumed.release().await.unwrap();
    scene.assert_free().await;
    assert_fails(other.resume(&lease).await, Lost);
}

async fn a_lease_that_is_delivered_twice_has_one_holder(scene: Scene) {
    let names = [scene.name, "delivered twice:2"];
    let guard = scene.client().acquire(names, patient()).await.unwrap();
    let (fence, lease) = (guard.fence(), guard.detach());
    let clients = [scene.client(), scene.client()];
    let resumes = join_all(clients.iter().map(|locks| locks.resume(&lease))).await;
    let (won, lost): (Vec<_>, Vec<_>) = resumes.into_iter().partition(Result::is_ok);
    let ([Ok(winner)], Ok([loser])) = (&won[..], <[_; 1]>::try_from(lost)) else {
        panic!("{} hold the lock", won.len());
    };
    assert_eq!(winner.fence(), fence);
    assert!(assert_fails(loser, Lost).contains("resumed already"));
    for locks in &clients {
        assert_fails(locks.resume(&lease).await, Lost);
    }
    winner.extend(seconds(60)).await.unwrap();
    scene.assert_busy().await;
    winner.release().await.unwrap();
    scene.assert_free().await;
}

async fn closing_cancels_waits_and_tells_holders(scene: Scene) {
    let locks = scene.client();
    let holder = locks.acquire(scene.name, patient()).await.unwrap();
    let waiter = tokio::spawn(locks.acquire(scene.name, patient()));
    eventually(|| locks.query().len() == 2).await;
    locks.close();
    assert_fails(waiter.await.unwrap(), Cancelled);
    assert_fails(locks.acquire("another", patient()).await, Cancelled);
    assert_eq!(holder.lost().await.kind(), Lost);
    // The work may still be running, so the lock stays taken until it is released.
    scene.assert_busy().await;
    assert_fails(holder.release().await, Lost);
    scene.assert_free().await;
}

async fn any_text_is_a_name_of_its_own(scene: Scene) {
    let longest = "é".repeat(100);
    let names = [
        "x",
        "X",
        "x ",
        "a,b {c}",
        "'\"\\?%2F/#",
        "]] return 1 --",
        "🔒",
        &longest,
    ];
    let mut guards = Vec::new();
    for name in names {
        guards.push(scene.client().acquire(name, try_once()).await.unwrap());
    }

    let all = tokio::spawn(scene.client().acquire(names, patient()));
    for (name, guard) in names.into_iter().zip(guards) {
        assert_fails(scene.client().acquire(name, try_once()).await, Busy);
        guard.release().await.unwrap();
    }
    assert_eq!(all.await.unwrap().unwrap().names().count(), names.len());
}

async fn bad_input_is_refused(scene: Scene) {
    let locks = scene.client();
    for lease in [Duration::ZERO, Duration::from_millis(9), Duration::MAX] {
        let refused = locks.acquire(scene.name, patient().lease(lease)).await;
        assert!(assert_fails(refused, Invalid).contains("lease"));
    }
    for name in ["", "line\nbreak", &"x".repeat(1025)] {
        assert!(assert_fails(locks.acquire(name, patient()).await, Invalid).contains("name"));
    }
    assert_fails(
        locks.acquire(Vec::<String>::new(), patient()).await,
        Invalid,
    );
    for options in [patient().permits(0), patient().shared().steal(true)] {
        assert_fails(locks.acquire(scene.name, options).await, Invalid);
    }
    if !scene.kind.has_queue() {
        for options in [
            patient().shared(),
            patient().permits(2),
            patient().steal(true),
        ] {
            assert_fails(locks.acquire(scene.name, options).await, Unsupported);
        }
    }
    let fractional = patient()
        .lease(Duration::from_secs_f64(60.123_45))
        .wait(Duration::MAX);
    scene.take(fractional).await.release().await.unwrap();
}

async fn readers_share_and_do_not_starve_a_writer(scene: Scene) {
    let readers = [
        scene.take(try_once().shared()).await,
        scene.take(try_once().shared()).await,
    ];
    let writer = scene.join_queue(patient()).await;
    let late_reader = scene.join_queue(patient().shared()).await;
    for reader in readers {
        assert!(!writer.is_finished());
        reader.release().await.unwrap();
    }
    let writer = writer.await.unwrap().unwrap();
    assert!(!late_reader.is_finished());
    writer.release().await.unwrap();
    assert_eq!(late_reader.await.unwrap().unwrap().mode(), Mode::Shared);
}

async fn a_semaphore_admits_its_permits(scene: Scene) {
    let one_of_two = try_once().permits(2);
    let (first, _second) = (scene.take(one_of_two).await, scene.take(one_of_two).await);
    assert_fails(scene.client().acquire(scene.name, one_of_two).await, Busy);
    let third = scene.join_queue(patient().permits(2)).await;
    first.release().await.unwrap();
    let _third = third.await.unwrap().unwrap();
    assert_eq!(
        scene
            .client()
            .inspect(scene.name)
            .await
            .unwrap()
            .holders
            .len(),
        2
    );
}

async fn a_thief_goes_first(scene: Scene) {
    let victim = scene.take(patient()).await;
    let waiter = scene.join_queue(patient()).await;
    let locks = scene.client();
    let thief = locks
        .acquire(scene.name, try_once().steal(true))
        .await
        .unwrap();
    assert!(thief.fence() > victim.fence());
    assert_fails(victim.extend(seconds(60)).await, Lost);

    let second_thief = locks
        .acquire(scene.name, try_once().steal(true))
        .await
        .unwrap();
    assert!(!thief.is_held() && !waiter.is_finished());
    second_thief.release().await.unwrap();
    waiter.await.unwrap().unwrap().release().await.unwrap();
}
