//! Resources, and when they are free.

use fencepost_service::Code::{InUse, NotFound};
use fencepost_service::limits::BOOKING_RESOURCES;
use fencepost_service::{AvailabilityQuery, Command, Resource, Result};
use serde_json::Value;

use crate::deployment::Access;
use crate::http::parse;
use crate::route::{Body, Call, Input, Query, Route, Schemas};

pub fn routes() -> Vec<Route> {
    vec![
        Route::write::<_, Resource>("PUT /v1/resources/{id}", "setResource", |id, Body(body)| {
            Ok(Command::set_resource(id()?, body))
        })
        .about(
            "Set a resource's capacity and buffer. It is refused if the bookings that have not \
             ended would no longer fit.",
        )
        .refuses(&[InUse]),
        Route::new("GET /v1/resources/{id}", "getResource", async |call, ()| {
            call.service()?.resource(&call.id()?).await
        })
        .about("Read a declared resource.")
        .refuses(&[NotFound]),
        Route::new(
            "GET /v1/resources",
            "listResources",
            async |call, Query(page)| call.service()?.resources(&page).await,
        )
        .about("List the declared resources, by id."),
        Route::new(
            "GET /v1/availability",
            "listAvailability",
            async |call, Resources(query)| call.service()?.availability(&query).await,
        )
        .about(
            "List the free stretches, or the free slots of a grid. They are by resource, and then \
             by start. `STOREFRONT_TOKEN` opens this too.",
        )
        .access(Access::Storefront),
    ]
}

/// A query whose `resource` may be repeated.
struct Resources(AvailabilityQuery);

impl Input for Resources {
    fn read(call: &Call) -> Result<Self> {
        let (resource, rest) = parse::query_with_list(call.query(), "resource")?;
        Ok(Self(AvailabilityQuery { resource, ..rest }))
    }

    fn describe(schemas: &mut Schemas) -> Value {
        let about = "As `resource=A&resource=B`. They need not be declared.";
        let query = schemas.query::<AvailabilityQuery>();
        let mut query = schemas.with_list(query, "resource", BOOKING_RESOURCES, about);
        let list = &mut query["parameters"][0];
        (list["required"], list["schema"]["minItems"]) = (true.into(), 1.into());
        query
    }
}
