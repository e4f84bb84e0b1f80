//! `fencepost import stock`: gives each SKU of a file its count.

mod file;
mod journal;
mod shop;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use self::file::{Count, Names, Problems};
use self::journal::{Batch, Earlier, Item, Journal};
use super::client::Client;

/// Sales wait for a batch, so it is kept short of what a request may hold.
const BATCH_ROWS: usize = 500;

pub fn command() -> Command {
    let path = |name| Arg::new(name).value_parser(value_parser!(PathBuf));
    let switch = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let name = |name| Arg::new(name).long(name).value_name("NAME");
    let stock = Command::new("stock")
        .about("Sets on_hand for each SKU in the file. After a failure, run it again to resume")
        .args([
            (path("FILE").required(true)).help("CSV in UTF-8, or a workbook: xlsx, xls or ods"),
            switch("dry-run").help("Show what it would do, and write nothing"),
            name("sku-column").help("The header of the SKUs [default: SKU]"),
            name("quantity-column").help("That of the counts [default: Quantity, Qty or On hand]"),
            name("sheet").help("The sheet to read, if several have those columns"),
            switch("afresh").help("Write even the rows that an unfinished import has finished"),
            (switch("resume").conflicts_with("afresh"))
                .help("Resume although finished rows have been edited, and write those again"),
            (path("progress").long("progress").value_name("PATH"))
                .help("Where an unfinished import keeps its progress [default: FILE.progress]"),
        ]);
    Command::new("import")
        .about("Sets stock from a warehouse's file, once all of it has been checked")
        .subcommand(stock)
        .subcommand_required(true)
}

pub async fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let (_, matches) = matches.subcommand().expect("clap requires one");
    let client = Client::new(matches)?;
    let path: &PathBuf = matches.get_one("FILE").expect("clap requires it");
    let name = |flag| matches.get_one::<String>(flag).map(String::as_str);
    let names = Names {
        sheet: name("sheet"),
        sku: name("sku-column"),
        quantity: name("quantity-column"),
    };
    let untouched = || format!("nothing was imported from {}", path.display());
    let counts = file::read(path, &names).with_context(untouched)?;
    let twins = shop::twins(&client, &counts.rows).await;
    twins.and_then(Problems::check).with_context(untouched)?;
    eprintln!("Read {} SKUs from {}.", counts.rows.len(), counts.source);

    let progress = matches.get_one::<PathBuf>("progress").cloned();
    let progress = progress.unwrap_or_else(|| path.with_added_extension("progress"));
    let (url, is_afresh) = (client.name(), matches.get_flag("afresh"));
    let (journal, earlier) = match matches.get_flag("dry-run") {
        true => (None, Earlier::read(&progress, url, is_afresh)?),
        false => Journal::open(&progress, url, is_afresh).map(|it| (Some(it.0), it.1))?,
    };
    // Resuming would skip rows of a new count, and starting afresh would put back units sold.
    if !matches.get_flag("resume")
        && let Some(sku) = earlier.contradicted_by(&counts.rows)
    {
        bail!(
            "{}: its last import is unfinished, and the finished row of {sku:?} has changed since. \
             Give --afresh if the file is a new count, or --resume if it is the old one, corrected",
            untouched()
        );
    }
    let mut import = Import {
        client: &client,
        journal,
        tally: Tally::default(),
    };
    let outcome = import.all(&counts.rows, earlier).await;
    import.conclude(outcome)?;
    Ok(ExitCode::SUCCESS)
}

struct Import<'a> {
    client: &'a Client,
    /// `None` in a dry run.
    journal: Option<Journal>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    created: usize,
    changed: usize,
    left: usize,
    earlier: usize,
    refused: Problems,
}

impl Import<'_> {
    async fn all(&mut self, counts: &[Count], mut earlier: Earlier) -> Result<()> {
        if let Some(batch) = earlier.unanswered.take() {
            let refused = self.write(&batch).await?;
            earlier.finish(batch, &Vec::from_iter(refused.into_iter().map(|it| it.0)));
        }
        // A row that has been edited since is not finished.
        let is_due = |it: &&Count| earlier.finished.get(it.sku.as_str()) != Some(&it.quantity);
        let due = Vec::from_iter(counts.iter().filter(is_due));
        self.tally.earlier = counts.len() - due.len();
        let mut done = self.tally.earlier;
        if done > 0 {
            eprintln!("Resuming: {done} are finished, which only --afresh writes again.");
        }
        for some in due.chunks(BATCH_ROWS) {
            self.some(some).await?;
            show_progress(done, done + some.len(), counts.len());
            done += some.len();
        }
        Ok(())
    }

    async fn some(&mut self, counts: &[&Count]) -> Result<()> {
        let stocks = shop::stocks(self.client, counts).await?;
        let mut batch = Batch {
            key: format!("import-{}", fencepost::runtime::system().unique_id()),
            created: Vec::new(),
            changed: Vec::new(),
            left: Vec::new(),
        };
        let mut refused = Vec::new();
        for &&Count {
            ref sku, quantity, ..
        } in counts
        {
            let sku = sku.to_string();
            let kind = match stocks.get(&sku) {
                None => &mut batch.created,
                Some(stock) if stock.on_hand == quantity => &mut batch.left,
                Some(stock) if stock.held > quantity => {
                    let cause =
                        format!("on_hand cannot be {quantity} while {} are held", stock.held);
                    refused.push((sku, cause));
                    continue;
                }
                Some(_) => &mut batch.changed,
            };
            kind.push(Item { sku, quantity });
        }
        if let Some(journal) = &mut self.journal {
            journal.sending(&batch)?;
        }
        refused.extend(self.write(&batch).await?);

        let refusal = |sku: &str| refused.iter().find(|it| it.0 == sku);
        let taken = |items: &[Item]| items.iter().filter(|it| refusal(&it.sku).is_none()).count();
        self.tally.created += taken(&batch.created);
        self.tally.changed += taken(&batch.changed);
        self.tally.left += batch.left.len();
        for count in counts {
            if let Some((sku, cause)) = refusal(count.sku.as_str()) {
                (self.tally.refused).add(count.line, format!("{sku:?}: {cause}"));
            }
        }
        Ok(())
    }

    /// Sends a batch that the journal has. Gives each SKU that was refused, with the cause.
    async fn write(&mut self, batch: &Batch) -> Result<Vec<(String, String)>> {
        let Some(journal) = &mut self.journal else {
            return Ok(Vec::new());
        };
        let refused = shop::write(self.client, batch).await?;
        journal.answered(refused.iter().map(|it| it.0.clone()).collect())?;
        Ok(refused)
    }

    fn conclude(self, outcome: Result<()>) -> Result<()> {
        let Tally {
            created,
            changed,
            left,
            earlier,
            refused,
        } = self.tally;
        print!("{created} created, {changed} changed, {left} left as they were");
        for (count, what) in [(earlier, "finished earlier"), (refused.count, "refused")] {
            if count > 0 {
                print!(", {count} {what}");
            }
        }
        match self.journal {
            Some(_) => println!("."),
            None => println!(".\nThis was a dry run: nothing was written."),
        }
        outcome.context("the import stopped, and the same command resumes it")?;
        ensure!(
            refused.count == 0,
            "these rows were refused, and the same command tries only them again:{refused}"
        );
        self.journal.map_or(Ok(()), Journal::finish)
    }
}

/// A terminal's line is overwritten. A log gets one for each tenth.
fn show_progress(before: usize, done: usize, all: usize) {
    if std::io::stderr().is_terminal() && done < all {
        eprint!("{done} of {all}\r");
    } else if done * 10 / all > before * 10 / all {
        eprintln!("{done} of {all}");
    }
}
