use fencepost::sql::{Dialect, Statement, Value, placeholders};

use super::Scope;

/// D1 takes 100 parameters a statement, so a longer list travels as one JSON array.
const MOST_SQLITE_PLACEHOLDERS: usize = 20;

/// A `WHERE` clause. There is no way to make one that leaves out the tenant.
#[derive(Clone)]
pub(crate) struct Filter {
    dialect: Dialect,
    sql: String,
    params: Vec<Value>,
}

impl Scope<'_> {
    /// All of the tenant's rows.
    pub fn filter(self) -> Filter {
        Filter {
            dialect: self.dialect,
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

    /// Keeps the rows whose `column` is one of `texts`, which must not be empty.
    pub fn among<'a>(self, column: &str, texts: impl IntoIterator<Item = &'a str>) -> Self {
        self.among_all(column, texts.into_iter().collect())
    }

    fn among_all(self, column: &str, mut texts: Vec<&str>) -> Self {
        texts.sort_unstable();
        texts.dedup();
        if self.dialect == Dialect::Sqlite && texts.len() > MOST_SQLITE_PLACEHOLDERS {
            let condition = format!("{column} IN (SELECT value FROM json_each(?))");
            return self.and(&condition, vec![crate::json(&texts).into()]);
        }
        let condition = format!("{column} IN ({})", placeholders(texts.len()));
        self.and(&condition, texts.into_iter().map(Value::from).collect())
    }

    pub fn read(self, head: &str, tail: &str) -> Statement {
        Statement {
            sql: format!("{head} WHERE {} {tail}", self.sql),
            params: self.params,
            writes: false,
        }
    }

    pub fn write(self, head: &str, tail: &str) -> Statement {
        Statement {
            writes: true,
            ..self.read(head, tail)
        }
    }
}
