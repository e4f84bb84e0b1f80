//! Hands a history and its model to the Wing-Gong-Lowe checker of `todc-utils`.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;

use serde::Deserialize;
use serde_json::{Value, json};
use todc_utils::{Action, History, Specification, WGLChecker};

/// One request, from its first send to its last answer.
#[derive(Debug, Deserialize)]
pub struct Operation<R> {
    called_ms: f64,
    returned_ms: f64,
    request: R,
    /// The reply's body. Null if the request took effect and its reply never came.
    answer: Value,
}

pub trait Model: Clone + Debug + Default + Eq + Hash {
    type Request: Debug;

    /// Runs `request`, and gives what its answer must contain. `new_id` names what it creates.
    fn run(&mut self, request: &Self::Request, new_id: &str) -> Value;
}

pub fn refusal(code: &str) -> Value {
    json!({ "code": code })
}

pub fn is_linearizable<M: Model>(operations: &[Operation<M::Request>]) -> bool {
    let numbered = || operations.iter().enumerate();
    let calls = numbered().map(|(id, op)| (op.called_ms, (id, Action::Call(op))));
    let returns = numbered().map(|(id, op)| (op.returned_ms, (id, Action::Response(op))));
    let mut events = Vec::from_iter(calls.chain(returns));
    // The sort is stable, so a call and a return at the same instant count as overlapping.
    events.sort_by(|a, b| a.0.total_cmp(&b.0));
    let actions = events.into_iter().map(|(_, action)| action).collect();
    WGLChecker::<Specified<M>>::is_linearizable(History::from_actions(actions))
}

struct Specified<'a, M>(PhantomData<&'a M>);

impl<'a, M: Model> Specification for Specified<'a, M> {
    type State = M;
    type Operation = &'a Operation<M::Request>;

    fn init() -> M {
        M::default()
    }

    fn apply(operation: &Self::Operation, state: &M) -> (bool, M) {
        let (answer, mut state) = (&operation.answer, state.clone());
        let new_id = answer["id"].as_str().unwrap_or_default();
        let expected = state.run(&operation.request, new_id);
        let fits = match answer {
            Value::Null => expected["code"].is_null(),
            _ => contains(answer, &expected),
        };
        (fits, state)
    }
}

/// Whether `whole` is `part`, give or take members of objects that `part` does not mention.
fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(members)) => {
            (members.iter()).all(|(name, member)| contains(&whole[name], member))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| contains(a, b))
        }
        _ => whole == part,
    }
}
