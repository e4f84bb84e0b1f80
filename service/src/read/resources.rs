//! Reading the declared resources.

use super::page::{Listing, Sort};
use crate::service::Service;
use crate::value::{Error, Id, Page, PageQuery, Result};
use crate::workload::reservations::api::Resource;
use crate::workload::reservations::tables::{self, RESOURCE_COLUMNS};

impl Service {
    /// One resource, if it was declared.
    pub async fn resource(&self, id: &Id) -> Result<Resource> {
        let found = self.declared(&[id]).await?.pop();
        found.ok_or_else(|| Error::not_found("declared resource", id))
    }

    /// The declared resources, by id.
    pub async fn resources(&self, page: &PageQuery) -> Result<Page<Resource>> {
        let listing = Listing {
            select: format!("SELECT {RESOURCE_COLUMNS} FROM resources"),
            filter: self.scope().filter(),
            order: &[Sort::Text("id")],
        };
        self.page(listing, page, tables::resource).await
    }

    pub(super) async fn declared(&self, ids: &[&Id]) -> Result<Vec<Resource>> {
        let select = tables::select_resources(self.scope(), ids);
        let rows = self.rows(select).await?;
        rows.iter().map(tables::resource).collect()
    }
}
