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
    request: Call<R>,
    /// The reply's body. Null if the request took effect and its reply never came.
    answer: Value,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Call<R> {
    Transaction { steps: Vec<R> },
    Single(R),
}

/// What an answer or a refusal must contain.
pub type Outcome = Result<Value, Value>;

pub trait Model: Clone + Debug + Default + Eq + Hash {
    type Request: Debug;

    /// Runs `request`. It takes from `answer` only what the service is free to choose: ids and
    /// times. After a refusal, the state is thrown away.
    fn run(&mut self, request: &Self::Request, answer: &Value) -> Outcome;
}

pub fn refusal(code: &str) -> Value {
    json!({ "code": code })
}

pub fn text(answer: &Value, member: &str) -> String {
    answer[member].as_str().unwrap_or_default().into()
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
        let (answer, mut next) = (&operation.answer, state.clone());
        let outcome = match &operation.request {
            Call::Transaction { steps } => transact(&mut next, steps, answer),
            Call::Single(request) => next.run(request, answer),
        };
        match outcome {
            Ok(expected) => (answer.is_null() || contains(answer, &expected), next),
            Err(refusal) => (contains(answer, &refusal), state.clone()),
        }
    }
}

fn transact<M: Model>(state: &mut M, steps: &[M::Request], answer: &Value) -> Outcome {
    let mut results = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        match state.run(step, &answer["results"][index]) {
            Ok(result) => results.push(result),
            Err(mut refusal) => {
                refusal["step"] = index.into();
                return Err(refusal);
            }
        }
    }
    Ok(json!({ "results": results }))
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
