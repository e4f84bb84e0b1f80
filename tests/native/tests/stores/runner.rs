//! Makes tests of cases. Those of one store share its servers, from its first to its last.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock};
use std::time::Duration;

use fencepost::platform::BoxFuture;
use libtest_mimic::Trial;
use tokio::runtime::Runtime;

use crate::rig::{Kind, Rig, Scene, seconds};

/// Started in one instant, a store's cases would keep each other's first calls waiting.
const PAUSE_BETWEEN_STARTS: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub struct Case {
    /// It is also its lock's.
    pub name: &'static str,
    pub applies_to: fn(Kind) -> bool,
    pub run: fn(Scene) -> BoxFuture<'static, ()>,
}

/// Lists functions as cases, each with what it needs of a [`Kind`].
macro_rules! cases {
    ($($case:ident $(if $($need:ident)&&+)?,)*) => {
        &[$(Case {
            name: stringify!($case),
            applies_to: |_kind| true $($(&& _kind.$need())+)?,
            run: |scene| Box::pin($case(scene)),
        }),*]
    };
}
pub(crate) use cases;

/// How clients reach the servers.
#[derive(Clone, Copy)]
pub enum Way {
    Http,
    Tcp,
}

struct Servers {
    /// It goes first, with the tasks that cases have left behind.
    runtime: Runtime,
    rig: Arc<Rig>,
    /// Written by a case that runs alone.
    company: RwLock<()>,
    starting: Mutex<()>,
}

pub fn tests(store: &str, kind: Kind, way: Way, together: &[Case], alone: &[Case]) -> Vec<Trial> {
    let servers = Arc::new(LazyLock::new(move || Servers::start(kind, way)));
    let mut tests = Vec::new();
    for (cases, is_alone) in [(together, false), (alone, true)] {
        for &case in cases.iter().filter(|case| (case.applies_to)(kind)) {
            let servers = servers.clone();
            tests.push(Trial::test(format!("{store}::{}", case.name), move || {
                servers.run(case, is_alone);
                Ok(())
            }));
        }
    }
    tests
}

impl Servers {
    fn start(kind: Kind, way: Way) -> Self {
        let runtime = Runtime::new().unwrap();
        Self {
            rig: match way {
                Way::Http => runtime.block_on(Rig::start(kind)),
                Way::Tcp => runtime.block_on(Rig::start_over_tcp(kind)),
            },
            runtime,
            company: RwLock::default(),
            starting: Mutex::default(),
        }
    }

    fn run(&self, case: Case, is_alone: bool) {
        /// So that no two crowds compete for the machine.
        static ALONE: Mutex<()> = Mutex::new(());
        let company = &self.company;
        let _alone = is_alone.then(|| {
            let of_its_store = company.write().unwrap_or_else(PoisonError::into_inner);
            (
                of_its_store,
                ALONE.lock().unwrap_or_else(PoisonError::into_inner),
            )
        });
        let _beside = (!is_alone).then(|| company.read().unwrap_or_else(PoisonError::into_inner));
        let starting = self.starting.lock().unwrap();
        std::thread::sleep(PAUSE_BETWEEN_STARTS);
        drop(starting);
        let (rig, name) = (self.rig.clone(), case.name);
        let run =
            async { tokio::time::timeout(seconds(120), (case.run)(Scene { rig, name })).await };
        self.runtime.block_on(run).expect("the case ends");
    }
}
