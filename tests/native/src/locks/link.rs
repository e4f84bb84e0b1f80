//! The way from one client to its store, with a fault proxy in front of each node.

use crate::{Fault, Proxy, Seen};

pub struct Link(pub Vec<Proxy>);

/// Matches the requests for one operation. SQL carries it inside a JSON string.
pub fn is(operation: &'static str) -> impl Fn(&Seen) -> bool + Clone + Send {
    move |request| {
        request
            .body
            .replace('\\', "")
            .contains(&format!("\"{operation}\""))
    }
}

impl Link {
    pub fn once(&self, fault: Fault, operation: &'static str) {
        self.0
            .iter()
            .for_each(|node| node.once(fault.clone(), is(operation)));
    }

    pub fn always(&self, fault: Fault, operation: &'static str) {
        self.0
            .iter()
            .for_each(|node| node.always(fault.clone(), is(operation)));
    }

    pub fn cut_off(&self) {
        self.0.iter().for_each(Proxy::cut_off);
    }

    pub fn heal(&self) {
        self.0.iter().for_each(Proxy::heal);
    }

    pub fn count(&self, operation: &'static str) -> usize {
        self.0[0].count(is(operation))
    }

    /// How many requests went to all nodes together.
    pub fn requests(&self) -> usize {
        self.0.iter().map(|node| node.seen().len()).sum()
    }

    /// Delivers a duplicate of the first such request.
    pub async fn replay(&self, operation: &'static str) {
        for node in &self.0 {
            node.replay(&node.seen().into_iter().find(is(operation)).unwrap())
                .await;
        }
    }

    pub fn assert_fault_happened(&self) {
        assert!(self.0.iter().any(|node| node.faults_injected() > 0));
    }
}
