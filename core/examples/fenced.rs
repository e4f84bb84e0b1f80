//! Guards a resource outside the lock's store with the fence: `cargo run --example fenced`.

use std::sync::Mutex;
use std::time::Duration;

use fencepost::store::Memory;
use fencepost::{Locks, Options};

/// Stands for a row with a `fence` column.
struct Account(Mutex<(u64, i64)>);

impl Account {
    /// `UPDATE account SET fence = :fence WHERE fence <= :fence RETURNING balance`
    ///
    /// The read stamps the fence. Otherwise an old holder could still write between a new holder's
    /// read and its write, and that update would be lost.
    fn read(&self, fence: u64) -> Option<i64> {
        let (stamp, balance) = &mut *self.0.lock().unwrap();
        *stamp = fence.max(*stamp);
        (*stamp == fence).then_some(*balance)
    }

    /// `UPDATE account SET balance = :balance WHERE fence = :fence`
    fn write(&self, fence: u64, new_balance: i64) -> bool {
        let (stamp, balance) = &mut *self.0.lock().unwrap();
        if *stamp == fence {
            *balance = new_balance;
        }
        *stamp == fence
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> fencepost::Result<()> {
    let locks = Locks::new(Memory::new());
    let account = Account(Mutex::new((0, 100)));

    // The first holder reads, and then stalls until its lease has run out.
    let brief = Options::new()
        .lease(Duration::from_millis(200))
        .renew(false);
    let stalled = locks.acquire("account:1", brief).await?;
    let old_fence = stalled.fence().unwrap();
    let old_balance = account.read(old_fence).unwrap();

    let next = locks.acquire("account:1", Options::new()).await?;
    let fence = next.fence().unwrap();
    let balance = account.read(fence).unwrap();

    assert!(!account.write(old_fence, old_balance - 30));
    println!("the late write under fence {old_fence} was refused");
    assert!(account.write(fence, balance - 50));
    println!("the write under fence {fence} was accepted");
    next.release().await
}
