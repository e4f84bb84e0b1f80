//! The span of a report, from days and times as people type them.

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

#[derive(Clone, Copy)]
pub enum Edge {
    Start,
    /// A bare day then counts whole.
    End,
}

pub fn zone(name: Option<&str>) -> Result<TimeZone> {
    match name {
        Some(name) => TimeZone::get(name.trim())
            .map_err(|_| anyhow!("--zone: {name:?} is no time zone, as Europe/Berlin and UTC are")),
        None => TimeZone::try_system().context("this machine's time zone is unknown: give --zone"),
    }
}

/// The instant that `text` means as that edge of a span.
pub fn instant(text: &str, edge: Edge, zone: &TimeZone) -> Result<Timestamp> {
    let today = || zone.to_datetime(Timestamp::now()).date();
    let day = |day: Date| {
        let day = match edge {
            Edge::Start => day,
            Edge::End => day.tomorrow()?,
        };
        Ok(zone.to_timestamp(day.to_datetime(Time::midnight()))?)
    };
    let text = text.trim();
    let pieces = match &*text.to_ascii_lowercase() {
        "today" => return day(today()),
        "yesterday" => return day(today().yesterday()?),
        _ => Pieces::parse(text).map_err(|_| {
            anyhow!("{text:?} is not today, yesterday, or a real day or time like 2030-01-31T09:30")
        })?,
    };
    let Some(time) = pieces.time() else {
        return day(pieces.date());
    };
    let time = pieces.date().to_datetime(time);
    let own_zone = pieces.to_numeric_offset().map(TimeZone::fixed);
    let own_zone = own_zone.or(pieces.to_time_zone()?);
    let instant = own_zone
        .as_ref()
        .unwrap_or(zone)
        .to_ambiguous_timestamp(time);
    instant.unambiguous().map_err(|_| {
        anyhow!("the clocks skip or repeat {text} in that zone: add its offset, such as +01:00")
    })
}

/// RFC 3339, with the zone's offset.
pub fn local(instant: Timestamp, zone: &TimeZone) -> String {
    format!(
        "{:.3}",
        instant.display_with_offset(zone.to_offset(instant))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_berlin(text: &str, edge: Edge) -> String {
        match instant(text, edge, &zone(Some("Europe/Berlin")).unwrap()) {
            Ok(instant) => instant.to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_bare_day_is_whole_even_when_the_clocks_change() {
        assert_eq!(in_berlin("2030-03-31", Edge::Start), "2030-03-30T23:00:00Z");
        assert_eq!(in_berlin("2030-03-31", Edge::End), "2030-03-31T22:00:00Z");
    }

    #[test]
    fn a_time_is_in_the_zone_unless_it_has_an_offset() {
        for text in [
            "2030-01-31 10:30",
            "2030-01-31T09:30:00Z",
            "2030-01-31T18:30+09:00",
        ] {
            assert_eq!(in_berlin(text, Edge::End), "2030-01-31T09:30:00Z");
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        assert!(in_berlin("2030-10-27T02:30", Edge::Start).contains("skip or repeat"));
        for text in ["01/02/2030", "2030-02-30", ""] {
            assert!(in_berlin(text, Edge::Start).contains("a real day"));
        }
    }
}
