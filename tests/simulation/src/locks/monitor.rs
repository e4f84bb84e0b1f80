//! Sees every grant in true time, and checks exclusion and fences.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fencepost::Lease;
use fencepost::platform::lock;

use crate::world::World;
use crate::{Branch, Broken};

pub struct Monitor {
    world: Arc<World>,
    names: Mutex<BTreeMap<String, Name>>,
}

#[derive(Default)]
struct Name {
    /// Each with when it was asked for.
    holders: Vec<(Lease, u64)>,
    highest_fence: Option<u64>,
    /// The same, of the leases that surely had this name when they got their fence.
    highest_held_fence: Option<u64>,
    /// A steal can arrive at any later time, so from then on only fences are promised.
    may_be_stolen: bool,
}

/// The moment at which a lock was asked for.
pub struct Ask {
    at_us: u64,
    highest_fences: BTreeMap<String, Option<u64>>,
}

impl Monitor {
    pub fn new(world: &Arc<World>) -> Arc<Self> {
        Arc::new(Self {
            world: world.clone(),
            names: Mutex::default(),
        })
    }

    pub fn ask(&self, names: &[&str], steal: bool) -> Ask {
        let mut all = lock(&self.names);
        let note = |&name: &&str| {
            let state = all.entry(name.into()).or_default();
            state.may_be_stolen |= steal;
            (name.into(), state.highest_fence)
        };
        Ask {
            at_us: self.world.now_us(),
            highest_fences: names.iter().map(note).collect(),
        }
    }

    pub fn grant(&self, lease: &Lease, ask: &Ask) {
        self.world.reach(Branch::Granted);
        for (name, fence) in lease.fences() {
            let earlier = ask.highest_fences[name];
            if fence.is_some() && fence <= earlier {
                let detail = format!("\"{name}\" was granted with {fence:?} after {earlier:?}");
                self.world.fail(Broken::FenceFell, detail);
            }
        }
        self.enter(lease, ask, true);
    }

    /// `is_unbroken` is whether the store vouches that the lock was held all along.
    pub fn resume(&self, lease: &Lease, ask: &Ask, is_unbroken: bool) {
        self.world.reach(Branch::Resumed);
        self.enter(lease, ask, is_unbroken);
    }

    /// A lease that has ended never comes back, so holders can only overlap from a grant on.
    fn enter(&self, lease: &Lease, ask: &Ask, is_unbroken: bool) {
        let world = &self.world;
        let data_lost_at_us = world.trouble().data_lost_at_us;
        let mut all = lock(&self.names);
        for (name, fence) in lease.fences() {
            let state = all.get_mut(name).unwrap();
            let is_promised = |asked_us| !state.may_be_stolen && Some(asked_us) > data_lost_at_us;

            state.holders.push((lease.clone(), ask.at_us));
            state.holders.retain(|(holder, _)| holder.is_held());
            let live = Vec::from_iter(state.holders.iter().map(|(holder, _)| holder));
            let promised = state.holders.iter().filter(|(_, us)| is_promised(*us));
            if is_overfull(&Vec::from_iter(promised.map(|(holder, _)| holder))) {
                let detail = format!("\"{name}\" is held by all of {live:?}");
                world.fail(Broken::TwoHolders, detail);
            } else if is_overfull(&live) {
                world.reach(Branch::HoldersOverlapped);
            } else if live.len() > 1 {
                world.reach(Branch::HeldTogether);
            }

            // Nobody can have been granted a lock since its one live holder was.
            let is_sole = is_unbroken && lease.is_held() && lease.mode().capacity() == 1;
            if is_sole && is_promised(ask.at_us) && fence < state.highest_held_fence {
                let highest = state.highest_held_fence;
                let detail = format!("\"{name}\" is held with {fence:?}, after {highest:?}");
                world.fail(Broken::FenceFell, detail);
            }
            state.highest_fence = state.highest_fence.max(fence);
            // A lock on several names is granted with its last. If the store lost an earlier one
            // meanwhile, whoever took that is the earlier holder, though the store knows only it.
            if Some(ask.at_us) > data_lost_at_us || lease.names().last() == Some(name) {
                state.highest_held_fence = state.highest_held_fence.max(fence);
            }
        }
    }
}

fn is_overfull(holders: &[&Lease]) -> bool {
    let mut capacities = holders.iter().map(|holder| holder.mode().capacity());
    capacities.any(|capacity| holders.len() > capacity as usize)
}
