use crate::limits::{MOST_NAMES, check_name};
use crate::{Error, Result};

/// One lock name or several. They are taken once each and in sorted order, so that two callers
/// cannot deadlock.
#[derive(Clone, Debug)]
pub struct Names(Vec<String>);

impl Names {
    pub(super) fn checked(self) -> Result<Vec<String>> {
        let count = self.0.len();
        // A set or a sort would add kilobytes to the npm package.
        let mut sorted = Vec::new();
        for name in self.0 {
            check_name(&name)?;
            if let Err(place) = sorted.binary_search(&name) {
                sorted.insert(place, name);
            }
            if sorted.len() > MOST_NAMES {
                break;
            }
        }
        if !(1..=MOST_NAMES).contains(&sorted.len()) {
            return Err(Error::invalid(format!(
                "a request takes from 1 to {MOST_NAMES} names, not {count}"
            )));
        }
        Ok(sorted)
    }
}

impl<S: AsRef<str>> From<&[S]> for Names {
    fn from(names: &[S]) -> Self {
        Self(names.iter().map(|name| name.as_ref().into()).collect())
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
