//! The API's description of itself, made from the route table.

mod openapi;
mod page;
mod schemas;

pub use self::openapi::document;
pub use self::page::render;
pub use self::schemas::Schemas;
