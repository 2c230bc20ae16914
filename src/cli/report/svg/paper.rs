//! What differs in a figure for print. Programs that place or convert SVG know little CSS, so each class becomes plain
//! attributes, and each percentage a length.

use indexmap::IndexMap;

const INK: &str = "#111111";
const SOFT: &str = "#444444";
const WHITE: &str = "#ffffff";
/// The colour that the nearest class of [`TONES`] has set.
const TONE: &str = "currentColor";

/// The light theme of `page.css`.
const TONES: [(&str, &str); 10] = [
    ("s0", "#2563d9"),
    ("s1", "#e0710b"),
    ("s2", "#0e9472"),
    ("s3", "#c63d96"),
    ("s4", "#7a55d6"),
    ("s5", "#7d7425"),
    ("good", "#127a48"),
    ("doubtful", "#96600a"),
    ("bad", "#c8292f"),
    ("plain", "#596375"),
];

/// The counterpart of `plots.css`. The classes `dash1` to `dash5` tell lines apart on a page without colour.
const STYLES: &[(&str, &[(&str, &str)])] = &[
    ("figure", &[("font-family", "Helvetica, Arial, 'Liberation Sans', sans-serif"), ("font-size", "12")]),
    ("figure", &[("fill", SOFT), ("color", INK)]),
    ("sheet", &[("fill", WHITE)]),
    ("ink", &[("fill", INK)]),
    ("strong", &[("fill", INK), ("font-weight", "bold")]),
    ("middle", &[("text-anchor", "middle")]),
    ("end", &[("text-anchor", "end")]),
    ("grid", &[("stroke", "#dddddd"), ("stroke-width", "0.75")]),
    ("base", &[("stroke", SOFT)]),
    ("line", &[("fill", "none"), ("stroke", TONE), ("stroke-width", "1.5"), ("stroke-linejoin", "round")]),
    ("dash1", &[("stroke-dasharray", "7 3")]),
    ("dash2", &[("stroke-dasharray", "1.5 2.5")]),
    ("dash3", &[("stroke-dasharray", "8 2.5 1.5 2.5")]),
    ("dash4", &[("stroke-dasharray", "14 3")]),
    ("dash5", &[("stroke-dasharray", "6 2 1.5 2 1.5 2")]),
    ("ideal", &[("fill", "none"), ("stroke", "#777777"), ("stroke-dasharray", "4 4")]),
    ("band", &[("fill", TONE), ("fill-opacity", "0.14")]),
    ("whisker", &[("stroke", TONE), ("stroke-width", "1.25")]),
    ("error", &[("stroke", INK), ("stroke-width", "1.25")]),
    ("dot", &[("fill", TONE), ("stroke", WHITE), ("stroke-width", "0.5")]),
    ("open", &[("fill", WHITE), ("stroke", TONE), ("stroke-width", "1.25")]),
    ("faint", &[("fill", SOFT), ("fill-opacity", "0.4")]),
    ("hollow", &[("fill", "none"), ("stroke", TONE), ("stroke-opacity", "0.7")]),
    ("step", &[("stroke", TONE), ("stroke-opacity", "0.6")]),
    ("limit", &[("stroke", "#c8292f"), ("stroke-width", "1.5"), ("stroke-dasharray", "5 4")]),
    ("excluded", &[("fill", "#c8292f"), ("fill-opacity", "0.07")]),
    ("solid", &[("fill", TONE)]),
    ("bar", &[("fill", TONE), ("fill-opacity", "0.55")]),
    ("track", &[("fill", "#f1f3f7")]),
    ("cell", &[("stroke", WHITE), ("stroke-width", "1.5")]),
    ("dense", &[("shape-rendering", "crispEdges")]),
    ("ring", &[("fill", "none"), ("stroke", TONE), ("stroke-width", "2.5")]),
    ("reference", &[("fill", WHITE), ("stroke", TONE), ("stroke-width", "1.5")]),
    ("on-dark", &[("fill", WHITE)]),
    ("on-light", &[("fill", INK)]),
];

pub type AttributeValues = IndexMap<&'static str, String>;

/// The space of a figure, in pixels. Its parts are drawn one under another.
#[derive(Clone, Copy)]
pub struct Paper {
    pub width: f64,
    /// The width of the part that is being drawn, which percentages refer to.
    pub part_width: f64,
    /// The height of the parts so far.
    pub height: f64,
}

impl Paper {
    /// The attributes to write for an element.
    pub fn resolve(&self, element: &str, mut attributes: AttributeValues) -> AttributeValues {
        for class in attributes.shift_remove("class").unwrap_or_default().split(' ') {
            let tone = TONES.iter().filter(|(name, _)| *name == class).map(|(_, colour)| ("color", *colour));
            let style = STYLES.iter().filter(|(name, _)| *name == class).flat_map(|(_, style)| style.iter().copied());
            attributes.extend(tone.chain(style).map(|(key, value)| (key, value.into())));
        }
        for value in attributes.values_mut() {
            if let Some(length) = self.length(value) {
                *value = format!("{length:.2}");
            }
        }
        // This centres a line of text on its `y`, since not every renderer has `dominant-baseline`.
        attributes.extend((element == "text").then(|| ("dy", "4.2".into())));
        attributes
    }

    /// The pixels that a percentage such as `50%` stands for.
    pub fn length(&self, percentage: &str) -> Option<f64> {
        Some(percentage.strip_suffix('%')?.parse::<f64>().ok()? / 100.0 * self.part_width)
    }
}
