use std::collections::BTreeSet;

use crate::limits::{MOST_NAMES, check_name};
use crate::{Error, Result};

/// One lock name or several. They are taken once each and in sorted order, so that two callers
/// cannot deadlock.
#[derive(Clone, Debug)]
pub struct Names(BTreeSet<String>);

impl Names {
    pub(super) fn checked(self) -> Result<BTreeSet<String>> {
        let count = self.0.len();
        if !(1..=MOST_NAMES).contains(&count) {
            return Err(Error::invalid(format!(
                "a request takes from 1 to {MOST_NAMES} names, not {count}"
            )));
        }
        self.0.iter().try_for_each(|name| check_name(name))?;
        Ok(self.0)
    }
}

impl<S: AsRef<str>> From<&[S]> for Names {
    fn from(names: &[S]) -> Self {
        let mut set = BTreeSet::new();
        set.extend(names.iter().map(|name| name.as_ref().into()));
        Self(set)
    }
}

impl<S: AsRef<str>, const N: usize> From<[S; N]> for Names {
    fn from(names: [S; N]) -> Self {
        names[..].into()
    }
}

impl<S: AsRef<str>> From<Vec<S>> for Names {
    fn from(names: Vec<S>) -> Self {
        names[..].into()
    }
}

impl From<&str> for Names {
    fn from(name: &str) -> Self {
        [name].into()
    }
}

impl From<&String> for Names {
    fn from(name: &String) -> Self {
        [name].into()
    }
}

impl From<String> for Names {
    fn from(name: String) -> Self {
        [name].into()
    }
}
