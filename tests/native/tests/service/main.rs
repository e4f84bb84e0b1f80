//! The workloads and strategies on real D1, PostgreSQL, MySQL and Redis.

mod audit;
mod booking_cost;
mod booking_model;
mod bookings;
mod carts;
mod commands;
mod cost;
mod countdown;
mod engines;
mod erasure;
mod events;
mod expiry;
mod faults;
mod housekeeping;
mod lanes;
mod migration;
mod orders;
mod refusals;
mod reports;
mod reservations;
mod rig;
mod stock;
mod strategies;
mod subrequests;
mod tap;
mod tenants;
mod transactions;

/// Makes each of these functions of an [`engines::Engine`] a test on each database.
macro_rules! on_every_database {
    ($($case:ident),+ $(,)?) => {
        $(mod $case {
            use crate::engines::Engine;

            #[tokio::test]
            async fn d1() {
                super::$case(Engine::D1).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$case(Engine::Postgres).await;
            }

            #[tokio::test]
            async fn mysql() {
                super::$case(Engine::Mysql).await;
            }
        })+
    };
}
use on_every_database;
