//! Characters that would make a name a twin of another: the same to the eye, and not to a database.

use icu_properties::CodePointSetData;
use icu_properties::props::{DefaultIgnorableCodePoint, GraphemeExtend, VariationSelector};

use super::{Error, Id, Result};

impl Id {
    /// Refuses an invisible character, naming `field`. It is for a name that is about to be made:
    /// one that is stored with such a character must go on working.
    pub fn check_new(&self, field: &str) -> Result<()> {
        let Some((character, _)) = marked(self.as_str()).find(|(_, invisible)| *invisible) else {
            return Ok(());
        };
        let what = match character {
            '\u{feff}' => "a byte order mark",
            '\u{a0}' => "a no-break space",
            space if space.is_whitespace() => "an unusual space",
            _ => "an invisible character",
        };
        Err(Error::invalid(format!(
            "{field}: a new name must not contain {what}, and {} has U+{:04X}",
            self.quoted(),
            u32::from(character)
        )))
    }

    pub(crate) fn has_invisible(&self) -> bool {
        marked(self.as_str()).any(|(_, invisible)| invisible)
    }

    /// For a message: in quotes, and with invisible characters spelled out.
    pub(crate) fn quoted(&self) -> String {
        let shown = marked(self.as_str()).map(|(character, invisible)| match invisible {
            true => format!("<U+{:04X}>", u32::from(character)),
            false => character.into(),
        });
        format!("\"{}\"", String::from_iter(shown))
    }
}

/// Each character, and whether it is invisible where it stands.
fn marked(text: &str) -> impl Iterator<Item = (char, bool)> {
    let characters = || text.chars().chain([' ']);
    let before = std::iter::once(' ').chain(characters());
    (text.chars().zip(before).zip(characters().skip(1)))
        .map(|((this, before), after)| (this, is_invisible(before, this, after)))
}

/// Some characters have no shape, but change that of their neighbours. Persian, the scripts of
/// India, Japanese family names and emoji need them.
fn is_invisible(before: char, this: char, after: char) -> bool {
    let is_ignorable = |it| CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(it);
    let is_tag = |it| ('\u{e0020}'..='\u{e007f}').contains(&it);
    match this {
        ..='\u{7f}' | '\u{3000}' => false,
        // The joiners.
        '\u{200c}' | '\u{200d}' => {
            let follows_mark = CodePointSetData::new::<GraphemeExtend>().contains(before);
            (before.is_ascii() || after.is_ascii()) && (!follows_mark || is_ignorable(before))
        }
        // They choose a glyph, or turn a digit into a keycap.
        _ if CodePointSetData::new::<VariationSelector>().contains(this) => {
            (before.is_ascii() || is_ignorable(before)) && after != '\u{20e3}'
        }
        // They spell the region of a flag.
        _ if is_tag(this) => before != '🏴' && !is_tag(before),
        // Blank Braille, and the marks that editors leave for annotations and pictures.
        '\u{2800}' | '\u{fff9}'..='\u{fffc}' => true,
        _ => this.is_whitespace() || is_ignorable(this),
    }
}
