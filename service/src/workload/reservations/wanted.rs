//! Which times of which resources a batch must load.
//!
//! That depends on the resources' buffers, which only a load can tell. So the first load assumes
//! that no resource is declared, and is made again if that was too little.

use std::collections::BTreeMap;

use super::api::Resource;
use super::windows::Windows;
use super::{Alteration, Calendar, FOREVER, ReservationCommand, Slot};
use crate::value::{Id, Time};

/// What an earlier load found.
#[derive(Clone, Default)]
pub(super) struct Assumed {
    pub resources: BTreeMap<Id, Resource>,
    pub now: Option<Time>,
}

impl Resource {
    /// Whether what fits `before` may not fit this.
    pub(super) fn is_tighter_than(&self, before: &Self) -> bool {
        self.capacity < before.capacity || self.buffer_minutes > before.buffer_minutes
    }
}

impl Calendar {
    /// Enough for `commands`, whichever of them succeed.
    pub(super) fn windows(&self, commands: &[&ReservationCommand], assumed: &Assumed) -> Windows {
        let stored = |id: &Id| {
            let declared = assumed.resources.get(id).cloned();
            declared.unwrap_or_else(|| Resource::undeclared(id))
        };
        let (mut windows, mut declared) = (Windows::default(), BTreeMap::<_, Vec<_>>::new());
        for command in commands {
            if let ReservationCommand::Declare(id, request) = command {
                let states = declared.entry(id).or_insert_with(|| vec![stored(id)]);
                let next = request.resource(id);
                // The first load has no clock to start from.
                if let Some(now) = assumed.now
                    && states.iter().any(|before| next.is_tighter_than(before))
                {
                    windows.add(id, (now, FOREVER));
                }
                states.push(next);
            }
        }
        for slot in self.wanted(commands) {
            let states = declared.get(&slot.resource).into_iter().flatten();
            let widest = states.max_by_key(|it| it.buffer_minutes).cloned();
            let widest = widest.unwrap_or_else(|| stored(&slot.resource));
            windows.add(&slot.resource, widest.reach(slot.start, slot.end));
        }
        windows
    }

    /// The slots that need room for `commands`, both if their moves succeed and if not.
    fn wanted(&self, commands: &[&ReservationCommand]) -> Vec<Slot> {
        let (mut wanted, mut moved) = (Vec::new(), BTreeMap::new());
        for command in commands {
            match command {
                ReservationCommand::Create(request) => {
                    wanted.extend(request.choices().iter().map(|resource| Slot {
                        resource: resource.clone(),
                        start: request.start,
                        end: request.end,
                    }));
                }
                ReservationCommand::Alter { id, alteration } => {
                    let places = [self.found(command).cloned(), moved.get(id).cloned()];
                    for slot in places.into_iter().flatten() {
                        match alteration {
                            Alteration::Move(request) => {
                                wanted.push(slot.moved(request));
                                moved.insert(id, slot.moved(request));
                            }
                            Alteration::Update(request) if request.seats.is_none() => {}
                            Alteration::Update(_) | Alteration::ConfirmIfAvailable => {
                                wanted.push(slot);
                            }
                            Alteration::End(_) | Alteration::Erase => {}
                        }
                    }
                }
                ReservationCommand::Declare(..) | ReservationCommand::Erasure { .. } => {}
            }
        }
        wanted.retain(|slot| slot.start < slot.end);
        wanted
    }
}
