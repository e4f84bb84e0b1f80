//! What an import asks of the deployment.

use std::collections::HashMap;

use anyhow::Result;
use fencepost_service::limits::QUERY_SKUS;
use fencepost_service::{Imported, Stock};
use serde_json::json;

use super::file::{Count, Problems};
use super::journal::Batch;
use crate::data::client::Client;
use crate::data::spreadsheet::is_digits;

/// Before they are escaped. Many proxies take a URL of no more than 8 KB.
const MOST_BYTES_A_QUERY: usize = 2500;

/// The stock of those that exist, by SKU.
pub async fn stocks(client: &Client, mut counts: &[&Count]) -> Result<HashMap<String, Stock>> {
    let mut stocks = HashMap::new();
    while !counts.is_empty() {
        let mut bytes = 0;
        let fitting = counts.iter().take(QUERY_SKUS).take_while(|count| {
            bytes += count.sku.as_str().len() + 2;
            bytes <= MOST_BYTES_A_QUERY
        });
        let query = Vec::from_iter(fitting.map(|count| ("sku", count.sku.as_str())));
        counts = &counts[query.len()..];
        let page = client.list("/v1/stock", &query).next::<Stock>().await?;
        stocks.extend((page.into_iter().flatten()).map(|it| (it.sku.to_string(), it)));
    }
    Ok(stocks)
}

/// The rows that would make the twin of a SKU: one with an invisible character, or a number that may
/// have lost its leading zeros or other digits. Such a SKU is fine if it exists already.
pub async fn twins(client: &Client, counts: &[Count]) -> Result<Problems> {
    let mut with_zeros = HashMap::new();
    if counts.iter().any(|count| count.is_number) {
        let mut pages = client.list("/v1/stock", &[("prefix", "0")]);
        while let Some(page) = pages.next::<Stock>().await? {
            let skus = page.into_iter().map(|stock| stock.sku.to_string());
            let numbers = skus.filter(|sku| is_digits(sku));
            with_zeros.extend(numbers.map(|sku| (sku.trim_start_matches('0').to_owned(), sku)));
        }
    }
    let doubt = |count @ Count { sku, .. }: &Count| {
        let twin = with_zeros.get(sku.as_str()).filter(|_| count.is_number);
        let lost_zeros = twin.map(|twin| {
            format!("the new SKU {sku} may be {twin} without its zeros: if it is not, write '{sku}")
        });
        lost_zeros
            .or(count
                .doubt
                .map(|doubt| format!("the new SKU {sku} {doubt}")))
            .or(sku.check_new("the SKU").err().map(|error| error.detail))
    };
    let doubtful = Vec::from_iter(counts.iter().filter(|count| doubt(count).is_some()));
    let (known, mut problems) = (stocks(client, &doubtful).await?, Problems::default());
    for count in doubtful {
        if !known.contains_key(count.sku.as_str()) {
            problems.add(count.line, doubt(count).unwrap_or_default());
        }
    }
    Ok(problems)
}

/// Gives each SKU that was refused, with the cause.
pub async fn write(client: &Client, batch: &Batch) -> Result<Vec<(String, String)>> {
    let items = Vec::from_iter(batch.created.iter().chain(&batch.changed));
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let body = json!({ "items": items }).to_string();
    let imported: Imported = client.post("/v1/imports/stock", &batch.key, &body).await?;
    let results = items.iter().zip(imported.items);
    let refusals = results.filter_map(|(item, it)| Some((item.sku.clone(), it.error?.detail)));
    Ok(refusals.collect())
}
