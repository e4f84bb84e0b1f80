use fencepost::sql::{Statement, Value};

use super::Scope;

/// A `WHERE` clause. There is no way to make one that leaves out the tenant.
#[derive(Clone)]
pub(crate) struct Filter {
    sql: String,
    params: Vec<Value>,
}

impl Scope<'_> {
    /// All of the tenant's rows.
    pub fn filter(self) -> Filter {
        Filter {
            sql: "tenant = ?".into(),
            params: vec![self.tenant.as_str().into()],
        }
    }
}

impl Filter {
    pub fn and(mut self, condition: &str, params: Vec<Value>) -> Self {
        self.sql = format!("{} AND {condition}", self.sql);
        self.params.extend(params);
        self
    }

    pub fn is(self, column: &str, value: impl Into<Value>) -> Self {
        self.and(&format!("{column} = ?"), vec![value.into()])
    }

    /// Adds `condition`, which has one placeholder, if there is a value for it.
    pub fn given(self, condition: &str, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.and(condition, vec![value.into()]),
            None => self,
        }
    }

    pub fn read(self, head: &str, tail: &str) -> Statement {
        Statement {
            sql: format!("{head} WHERE {} {tail}", self.sql),
            params: self.params,
            writes: false,
        }
    }
}
