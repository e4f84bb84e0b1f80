//! A task that reads the event feed, and goes on from its cursor after a crash.

use std::sync::Arc;

use fencepost::platform::lock;
use fencepost_service::Settings;
use serde_json::json;

use super::history::{History, Page};
use super::instance::Instance;
use super::trades::parse;
use crate::world::World;
use crate::{Branch, Broken};

const LONGEST_REST_US: u64 = 500_000;
/// Far more than a run's events take.
const MOST_PAGES: usize = 50;

pub struct Follower {
    pub instance: Arc<Instance>,
    pub settings: Settings,
    pub history: Arc<History>,
}

impl Follower {
    /// Follows until the storm is over.
    pub async fn follow(self) {
        let world = self.world();
        let has_pages = !lock(&self.history.pages).is_empty();
        world.reach_if(has_pages, Branch::FollowerResumed);
        while world.is_stormy() {
            if self.read(*world.pick(&[3, 100, 100])).await != Some(false) {
                world.sleep_us(world.between(0..=LONGEST_REST_US)).await;
            }
        }
    }

    pub async fn catch_up(self) {
        for _ in 0..MOST_PAGES {
            if self.read(1000).await == Some(true) {
                return;
            }
        }
        (self.world()).fail(Broken::Stuck, "the follower cannot catch up".into());
    }

    fn world(&self) -> &World {
        &self.instance.process.host.world
    }

    /// Stores the next page, and tells whether it was empty.
    async fn read(&self, limit: u32) -> Option<bool> {
        let (world, mut query) = (self.world(), json!({ "limit": limit.to_string() }));
        if let Some(page) = lock(&self.history.pages).last() {
            query["after"] = json!(page.next);
        }
        let (service, asked_ms) = (
            self.instance.service(self.settings),
            self.instance.database_ms(),
        );
        let outcome = service.events(&parse(query)).await;
        world.log(format_args!("the follower gets {outcome:?}"));
        match outcome {
            Ok(page) => {
                lock(&self.history.pages).push(Page {
                    events: page.items.iter().map(|event| json!(event)).collect(),
                    next: page.next,
                    asked_ms,
                });
                return Some(page.items.is_empty());
            }
            Err(error) if error.code.status() < 500 => {
                world.fail(Broken::FeedAstray, error.to_string())
            }
            Err(error) if world.scenario.is_faultless() => {
                world.fail(Broken::NeedlessFailure, error.to_string());
            }
            Err(_) => {}
        }
        None
    }
}
