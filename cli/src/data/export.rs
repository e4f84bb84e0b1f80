//! `fencepost export`: writes a list as CSV, a page at a time.

use std::io::{ErrorKind, Stdout, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, Command};
use fencepost_service::Stock;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::{Client, Pages};
use super::spreadsheet::escape;
use super::times::{self, Edge};

/// Without it, Excel reads the file in the machine's own code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The flags of `export movements` that are passed on as they are.
#[rustfmt::skip]
const FILTERS: [(&str, &str, &str); 3] = [
    ("sku", "SKU", "Only those of this SKU"),
    ("reason", "REASON", "Only set, increase, decrease, confirm or delete"),
    ("reference", "REFERENCE", "Only those with this reference"),
];
#[rustfmt::skip]
const SPAN: [(&str, &str, &str); 3] = [
    ("from", "DAY-OR-TIME", "Start with this day or at this time: 2030-01-31, 2030-01-31T09:30, yesterday or today"),
    ("to", "DAY-OR-TIME", "End with this whole day, or just before this time"),
    ("zone", "ZONE", "The time zone of those and of the output, such as Europe/Berlin [default: this machine's]"),
];

#[derive(Deserialize)]
struct Movement {
    at: String,
    sku: String,
    delta: i64,
    reason: String,
    reference: Option<String>,
    hold: Option<String>,
    id: String,
}

pub fn command() -> Command {
    let flag = |(name, value, help)| Arg::new(name).long(name).value_name(value).help(help);
    let flags: [[(&'static str, &'static str, &'static str); 3]; 2] = [SPAN, FILTERS];
    let movements = Command::new("movements")
        .about("The changes of every SKU's on_hand, oldest first")
        .args(flags.into_iter().flatten().map(flag));
    let stock = Command::new("stock").about("Every SKU, in a form that `import stock` reads");
    Command::new("export")
        .about("Writes stock or its movements to standard output, as CSV for a spreadsheet")
        .subcommands([stock, movements])
        .subcommand_required(true)
}

pub async fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let (what, matches) = matches.subcommand().expect("clap requires one");
    let client = Client::new(matches)?;
    let written = match what {
        "stock" => stock(&client).await,
        _ => movements(&client, matches).await,
    };
    // Whoever reads it, such as `head`, has seen enough.
    let is_unread = |error: &anyhow::Error| {
        (error.downcast_ref::<std::io::Error>())
            .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
    };
    match written {
        Ok(count) => eprintln!("Rows exported: {count}."),
        Err(error) if is_unread(&error) => {}
        Err(error) => return Err(error),
    }
    Ok(ExitCode::SUCCESS)
}

async fn stock(client: &Client) -> Result<usize> {
    let header = ["sku", "on_hand", "held", "available"];
    write(client.list("/v1/stock", &[]), header, |stock: Stock| {
        Ok([
            escape(stock.sku.as_str()).into(),
            stock.on_hand.to_string(),
            stock.held.to_string(),
            stock.available.to_string(),
        ])
    })
    .await
}

async fn movements(client: &Client, matches: &ArgMatches) -> Result<usize> {
    let flag = |name: &str| matches.get_one::<String>(name).map(String::as_str);
    let zone = times::zone(flag("zone"))?;
    let edge = |name: &str, edge| {
        let instant = flag(name).map(|text| times::instant(text, edge, &zone));
        instant.transpose().with_context(|| format!("--{name}"))
    };
    let (from, to) = (edge("from", Edge::Start)?, edge("to", Edge::End)?);
    ensure!(
        from.zip(to).is_none_or(|(from, to)| from < to),
        "--to must be later than --from"
    );
    let shown =
        |edge: Option<_>, open: &str| edge.map_or(open.into(), |it| times::local(it, &zone));
    eprintln!(
        "Movements from {} until {}.",
        shown(from, "the first"),
        shown(to, "now")
    );

    let [from, to] = [from, to].map(|edge| edge.map(|instant| instant.to_string()));
    let span = [("from", from.as_deref()), ("to", to.as_deref())];
    let query = span.into_iter().chain(FILTERS.map(|it| (it.0, flag(it.0))));
    let query = Vec::from_iter(query.filter_map(|(name, value)| Some((name, value?))));
    let header = [
        "at",
        "day",
        "sku",
        "delta",
        "reason",
        "reference",
        "hold",
        "id",
    ];
    let text = |text: Option<String>| escape(&text.unwrap_or_default()).into_owned();
    let pages = client.list("/v1/movements", &query);
    write(pages, header, |movement: Movement| {
        let at: Timestamp = movement.at.parse()?;
        Ok([
            times::local(at, &zone),
            zone.to_datetime(at).date().to_string(),
            text(Some(movement.sku)),
            movement.delta.to_string(),
            movement.reason,
            text(movement.reference),
            text(movement.hold),
            text(Some(movement.id)),
        ])
    })
    .await
}

/// Gives the number of rows. Nothing is written unless the first page comes.
async fn write<T: DeserializeOwned, const N: usize>(
    mut pages: Pages<'_>,
    header: [&str; N],
    row: impl Fn(T) -> Result<[String; N]>,
) -> Result<usize> {
    let mut page = pages.next().await?;
    let (mut output, mut count) = (std::io::stdout(), 0);
    output.write_all(BYTE_ORDER_MARK.as_bytes())?;
    write_rows(&mut output, &[header.map(String::from)])?;
    while let Some(items) = page {
        let rows = items.into_iter().map(&row).collect::<Result<Vec<_>>>()?;
        write_rows(&mut output, &rows)?;
        count += rows.len();
        let cut_short = || format!("the export is incomplete, and ends after row {count}");
        page = pages.next().await.with_context(cut_short)?;
    }
    Ok(count)
}

fn write_rows<const N: usize>(output: &mut Stdout, rows: &[[String; N]]) -> Result<()> {
    let mut csv = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    rows.iter().try_for_each(|row| csv.write_record(row))?;
    output.write_all(&csv.into_inner()?)?;
    Ok(output.flush()?)
}
