//! Heat maps.

use indexmap::IndexMap;

use super::ticks::{self, Tick};
use super::{CHARACTER, Frame, flag_mark, legend, percent, pixels, text, tip, width_of};
use crate::cli::report::markup::Markup;
use crate::cli::view::chart::{Axis, Chart, Flag, Place, Spot};
use crate::cli::view::text::clipped;
use crate::cli::view::units::{Scale, quantity};

/// From worst to best. It grows steadily lighter, so it reads without colour vision too.
const RAMP: [[u8; 3]; 5] = [[45, 42, 104], [45, 98, 145], [37, 152, 143], [126, 203, 106], [246, 229, 92]];
/// The cells of all the maps on a page. Beyond its share, a map's cell stands for a block of points.
const MOST_CELLS: usize = 9_216;
const MOST_IN_A_ROW: usize = 64;

fn colour(merit: f64) -> String {
    let place = merit * (RAMP.len() - 1) as f64;
    let (below, above) = (RAMP[place.floor() as usize], RAMP[place.ceil() as usize]);
    let mix = |channel: usize| {
        (f64::from(below[channel]) * (1.0 - place.fract()) + f64::from(above[channel]) * place.fract()) as u8
    };
    format!("#{:02x}{:02x}{:02x}", mix(0), mix(1), mix(2))
}

/// The places of an axis, in blocks.
struct Blocks<'c> {
    axis: &'c Axis,
    size: usize,
    count: usize,
}

impl<'c> Blocks<'c> {
    fn new(axis: &'c Axis, most: usize) -> Self {
        let size = axis.values.len().div_ceil(most);
        Self { axis, size, count: axis.values.len().div_ceil(size) }
    }

    fn ticks(&self, longest: usize) -> Vec<Tick> {
        let label = |block: usize| clipped(&self.axis.label(block * self.size), longest);
        (0..self.count)
            .map(|block| Tick { share: (block as f64 + 0.5) / self.count as f64, label: label(block) })
            .collect()
    }
}

/// `charts` is how many share the page.
pub fn draw(page: &mut Markup, chart: &Chart, y: &Axis, range: (f64, f64), charts: usize) {
    let most = (MOST_CELLS / charts).isqrt().min(MOST_IN_A_ROW);
    let (across, down) = (Blocks::new(&chart.x, most), Blocks::new(y, most));
    let mut cells: IndexMap<Place, (Place, &Spot)> = IndexMap::new();
    for (place, spot) in &chart.cells {
        let rank = |spot: &Spot| (spot.flag.is_none(), chart.loss(spot));
        let known = cells.entry((place.0 / across.size, place.1 / down.size)).or_insert((*place, spot));
        if rank(spot) < rank(known.1) {
            *known = (*place, spot);
        }
    }
    let (scale, span) = (Scale::for_range(range, chart.unit()), chart.heat_span(range));
    let row_height = (300.0 / down.count as f64).clamp(if y.numbers().is_some() { 5.0 } else { 16.0 }, 46.0).floor();
    let (columns, rows) = (across.ticks(14), down.ticks(14));
    let left = rows.iter().map(|tick| width_of(&tick.label)).fold(0.0, f64::max) + 30.0;
    let fitted = ticks::fitted(&columns, left);
    // Words can't be guessed from their neighbours, so all are shown, on end if need be.
    let is_turned = chart.x.numbers().is_none() && fitted.iter().any(|class| *class != Some(""));
    let below =
        if is_turned { columns.iter().map(|tick| width_of(&tick.label)).fold(0.0, f64::max) + 8.0 } else { 22.0 };
    let blocks = (across.size * down.size > 1)
        .then(|| format!("each cell is the best of {} × {} points", across.size, down.size));
    let remarks = [scale.unit.clone()].into_iter().chain(blocks).collect();
    let frame = Frame { height: row_height * down.count as f64, left, right: 0.0, bottom: below + 18.0, remarks };
    let words = |spot: &Spot| spot.figure.map_or_else(String::from, |estimate| scale.digits(estimate.value));
    let room_for = |words: &str| {
        ticks::needing((width_of(words) + 4.0) * across.count as f64 + left).filter(|_| row_height >= 16.0)
    };
    let widest = cells
        .values()
        .filter(|(_, spot)| spot.figure.is_ok())
        .map(|(_, spot)| flag_mark(spot).to_owned() + &words(spot));
    let figures_class = room_for(&widest.max_by_key(|words| words.chars().count()).unwrap_or_default());
    frame.draw(page, chart, |svg| {
        let width = percent(1.0 / across.count as f64);
        let corner =
            |(column, row): Place| (percent(column as f64 / across.count as f64), pixels(row as f64 * row_height));
        for (block, (place, spot)) in &cells {
            let ((x, top), merit) = (corner(*block), spot.value().map(|value| chart.merit(value, span)));
            let (fill, gap) = (
                merit.map(colour).unwrap_or_default(),
                if across.count.max(down.count) > 24 { "dense" } else { "cell" },
            );
            let class = format!("{gap} {}", if merit.is_none() { "track" } else { "" });
            svg.element(
                "rect",
                &[
                    ("class", &class),
                    ("x", &x),
                    ("y", &top),
                    ("width", &width),
                    ("height", &row_height),
                    ("fill", &fill),
                ],
                |svg| {
                    svg.leaf("title", &[], &tip(chart, *place, spot));
                },
            );
        }
        for (block @ (column, row), (_, spot)) in &cells {
            let at = (&*percent(columns[*column].share), (*row as f64 + 0.5) * row_height);
            let ink =
                spot.value().map_or("", |value| if chart.merit(value, span) > 0.5 { "on-light" } else { "on-dark" });
            let (whole, sign, class) = match spot.figure {
                Ok(_) => (flag_mark(spot).to_owned() + &words(spot), flag_mark(spot), figures_class),
                Err(absence) => (absence.into(), room_for("✕").map_or("", |_| "✕"), room_for(absence)),
            };
            if let Some(class) = class {
                text(svg, at, &format!("middle over {ink} {class}"), &whole);
            }
            if class != Some("") && !sign.is_empty() {
                let unless = class.map(|class| format!("unless-{class}")).unwrap_or_default();
                text(svg, at, &format!("middle over {ink} {unless}"), sign);
            }
            if spot.flag == Some(Flag::Outlier) {
                let (x, top) = corner(*block);
                svg.leaf(
                    "rect",
                    &[("class", &"ring bad over"), ("x", &x), ("y", &top), ("width", &width), ("height", &row_height)],
                    "",
                );
            }
        }
        for Tick { share, label } in rows.iter().step_by((16.0 / row_height).ceil() as usize) {
            text(svg, ("-7", share * frame.height), "end", label);
        }
        for (Tick { share, label }, class) in columns.iter().zip(fitted) {
            match class {
                _ if is_turned => turned(svg, (&percent(*share), frame.height + 5.0), "end", label),
                Some(class) => text(svg, (&percent(*share), frame.height + 12.0), &format!("middle {class}"), label),
                None => {}
            }
        }
        text(svg, ("50%", frame.height + below + 9.0), "middle ink", &clipped(&chart.x.name(), 30));
        let longest = ((frame.height + 30.0) / CHARACTER) as usize;
        turned(svg, (&pixels(7.0 - left), frame.height / 2.0), "middle ink", &clipped(&y.name(), longest));
    });
    legend(page, chart, |page| {
        let stops: Vec<String> =
            (0..=4).map(|step| colour(chart.merit(span.at(f64::from(step) / 4.0), span))).collect();
        page.element("span", &[], |page| {
            page.text(&quantity(span.low, chart.unit()));
            page.leaf(
                "span",
                &[("class", &"ramp"), ("style", &format!("background:linear-gradient(90deg,{})", stops.join(",")))],
                "",
            );
            page.text(&(quantity(span.high, chart.unit()) + if span.is_log { ", log scale" } else { "" }));
        });
    });
}

/// Text that reads upwards.
fn turned(svg: &mut Markup, (x, y): (&str, f64), class: &str, words: &str) {
    svg.element("svg", &[("class", &"free"), ("x", &x), ("y", &pixels(y))], |svg| {
        svg.leaf("text", &[("class", &class), ("transform", &"rotate(-90)")], words);
    });
}
