//! Scripts, run by the version of Lua that Redis has.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use mlua::{Function, IntoLua, Lua, Variadic};
use serde_json::Value;

use super::RedisServer;

thread_local! {
    /// Scripts leave nothing in it, so one serves every run.
    static INTERPRETER: Interpreter = Interpreter::new().unwrap();
}

struct Interpreter {
    lua: Lua,
    compiled: RefCell<Vec<Function>>,
    by_source: RefCell<BTreeMap<String, Script>>,
}

/// A script that has been compiled on this thread.
#[derive(Clone, Copy)]
pub struct Script(usize);

impl Script {
    pub fn compile(source: String) -> Self {
        INTERPRETER.with(|it| {
            let compile = |source: &String| {
                let mut compiled = it.compiled.borrow_mut();
                compiled.push(it.lua.load(source).into_function().unwrap());
                Self(compiled.len() - 1)
            };
            let mut by_source = it.by_source.borrow_mut();
            *by_source.entry(source).or_insert_with_key(compile)
        })
    }

    pub fn run(self, server: &Arc<RedisServer>, keys: &[&str], args: &[&str]) -> Value {
        INTERPRETER.with(|Interpreter { lua, compiled, .. }| {
            lua.set_app_data(server.clone());
            lua.globals().set("KEYS", keys).unwrap();
            lua.globals().set("ARGV", args).unwrap();
            from_lua(compiled.borrow()[self.0].call(()).unwrap())
        })
    }
}

impl Interpreter {
    fn new() -> mlua::Result<Self> {
        let lua = Lua::new();
        let call = lua.create_function(|lua, command: Variadic<String>| {
            let server = lua.app_data_ref::<Arc<RedisServer>>().unwrap();
            let command = Vec::from_iter(command.iter().map(String::as_str));
            to_lua(lua, server.run(&command))
        })?;
        let redis = lua.create_table_from([("call", call.clone()), ("pcall", call)])?;
        lua.globals().set("redis", redis)?;
        Ok(Self {
            lua,
            compiled: RefCell::default(),
            by_source: RefCell::default(),
        })
    }
}

fn to_lua(lua: &Lua, reply: Value) -> mlua::Result<mlua::Value> {
    match reply {
        Value::Number(number) => number.as_f64().into_lua(lua),
        Value::String(text) => text.into_lua(lua),
        Value::Array(items) => {
            let items = items.into_iter().map(|item| to_lua(lua, item));
            items.collect::<mlua::Result<Vec<_>>>()?.into_lua(lua)
        }
        _ => false.into_lua(lua),
    }
}

fn from_lua(value: mlua::Value) -> Value {
    match value {
        mlua::Value::Integer(number) => number.into(),
        mlua::Value::Number(number) => (number as i64).into(),
        mlua::Value::String(text) => text.to_string_lossy().into(),
        mlua::Value::Table(items) => items.sequence_values().flatten().map(from_lua).collect(),
        _ => Value::Null,
    }
}
