//! A clock that advances by the larger of monotonic and wall-clock time: the first stops while the
//! machine sleeps, and the second can be set back.

use std::sync::Mutex;

use crate::platform::lock;

/// The two clocks are rounded and read one after the other, so their distance wavers. If each rise
/// counted as sleep, this clock would run fast. Only a fall of more than this is a step back.
const JITTER_MS: i64 = 100;

pub static CLOCK: SteadyClock = SteadyClock(Mutex::new(None));

pub struct SteadyClock(Mutex<Option<Offsets>>);

/// How far two clocks are ahead of the monotonic one.
#[derive(Clone, Copy)]
struct Offsets {
    /// The most that the wall clock has been, since it was last set back.
    wall_ms: i64,
    steady_ms: i64,
    last_reading_ms: u64,
}

impl SteadyClock {
    pub fn read(&self, wall_ms: u64, monotonic_ms: u64) -> u64 {
        let seen_ms = wall_ms as i64 - monotonic_ms as i64;
        let mut offsets = lock(&self.0);
        let offsets = offsets.get_or_insert(Offsets {
            wall_ms: seen_ms,
            steady_ms: seen_ms,
            last_reading_ms: 0,
        });
        let rise_ms = seen_ms - offsets.wall_ms;
        if !(-JITTER_MS..0).contains(&rise_ms) {
            offsets.wall_ms = seen_ms;
            offsets.steady_ms += rise_ms.max(0);
        }
        // Even the monotonic clock goes back when a test fakes it, or stops faking it.
        let least_ms = offsets.last_reading_ms as i64 - monotonic_ms as i64;
        offsets.steady_ms = offsets.steady_ms.max(least_ms);
        offsets.last_reading_ms = monotonic_ms.saturating_add_signed(offsets.steady_ms);
        offsets.last_reading_ms
    }

    /// How far the wall clock has been set back, up to the last reading.
    pub fn ahead_ms(&self) -> u64 {
        lock(&self.0).map_or(0, |offsets| (offsets.steady_ms - offsets.wall_ms) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sleep_counts_before_and_after_a_step_back() {
        let clock = SteadyClock(Mutex::default());
        assert_eq!(clock.read(5_000, 0), 5_000);
        assert_eq!(clock.read(65_010, 10), 65_010);
        assert_eq!(clock.ahead_ms(), 0);
        assert_eq!(clock.read(1_000, 30), 65_030);
        assert_eq!(clock.read(21_010, 40), 85_040);
        assert_eq!(clock.ahead_ms(), 85_040 - 21_010);
    }

    #[test]
    fn time_goes_on_after_both_clocks_start_anew() {
        let clock = SteadyClock(Mutex::default());
        assert_eq!(clock.read(5_000, 900), 5_000);
        assert_eq!(clock.read(0, 0), 5_000);
        assert_eq!(clock.read(10, 10), 5_010);
    }

    #[test]
    fn rounding_does_not_add_up() {
        let clock = SteadyClock(Mutex::default());
        let readings = (0..1_000).map(|ms| clock.read(5_000 + ms + ms % 2, ms));
        assert_eq!(readings.fold(0, u64::max), 6_000);
    }
}
