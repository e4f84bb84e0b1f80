//! The PostgreSQL and MySQL drivers, on real servers.

/// Turns each `async fn(Fixture)` into a test on each server.
macro_rules! on_both_servers {
    ($($name:ident),+ $(,)?) => {
        on_both_servers!(@on postgres: $($name),+);
        on_both_servers!(@on mysql: $($name),+);
    };
    (@on $server:ident: $($name:ident),+) => {
        mod $server {
            $(#[tokio::test]
            async fn $name() {
                super::$name(crate::fixture::Fixture::$server().await).await;
            })+
        }
    };
}

mod batches;
mod faults;
mod fencing;
mod fixture;
mod lock_table;
mod login;
mod mysql_protocol;
mod named_locks;
mod one_row;
mod pools;
mod relay;
mod stalls;
mod transactions;
mod urls;
