//! Draws charts as text, for terminals and Markdown.

use std::iter::once;

use console::Style;

use super::chart::{Chart, ChartAxis, ChartKind, Datum, Highlight};
use super::history::shown_range;
use super::span::{AxisRange, min_max};
use super::text::{aligned, printable};
use super::trade_off::{Standing, TradeOff, X, Y};
use super::units::{Scale, quantity};

/// A heat map's cells from worst to best, where there is no colour.
const SHADES: [char; 5] = [' ', '░', '▒', '▓', '█'];
/// The same in the terminal's 256 colours, from dark blue through green to yellow.
const HEAT_COLOURS: [u8; 10] = [53, 54, 60, 24, 30, 36, 71, 113, 149, 226];
const MARKS: [char; 6] = ['•', '+', 'x', 'o', '*', '#'];
const IDEAL_MARK: char = '·';
const REFERENCE_MARK: char = '◇';
/// The lines of limits on the horizontal and on the vertical metric.
const LIMIT_MARKS: [char; 2] = ['┊', '┈'];
const BAR_COLUMNS: f64 = 40.0;
const LINE_ROWS: usize = 12;
const LINE_COLUMNS: usize = 64;
const MAX_COLUMNS: usize = 16;
const MAX_ROWS: usize = 32;

pub fn draw(chart: &Chart, colour: bool) -> String {
    let Some(range) = chart.range() else { return String::new() };
    let mut title = chart.heading();
    let body = match (chart.kind, &chart.y, chart.x.numbers()) {
        (ChartKind::Lines, _, Some(numbers)) => lines(chart, &numbers, range),
        (ChartKind::BestSoFar, ..) => best_so_far(chart),
        (ChartKind::History, ..) => history(chart),
        (_, Some(y), _) => {
            let scale = Scale::for_range(range, chart.unit());
            if !scale.unit.is_empty() {
                title += &format!(" ({})", scale.unit);
            }
            if chart.x.values.len() > MAX_COLUMNS || y.values.len() > MAX_ROWS {
                title += ", an even sample of the cells";
            }
            heat_map(chart, y, &scale, chart.colour_range(range), colour)
        }
        _ => {
            title.extend(chart.rows_remark(MAX_ROWS).map(|remark| format!(", {remark}")));
            bars(chart, range)
        }
    };
    format!("{}\n{body}", Style::new().bold().force_styling(colour).apply_to(printable(&title)))
}

pub fn draw_trade_off(plot: &TradeOff, colour: bool) -> String {
    let symbol = |standing| match standing {
        Standing::Infeasible => 'x',
        Standing::Other => '·',
        Standing::NearestMiss => 'X',
        Standing::Front => '●',
        Standing::Winner => '*',
    };
    let (across, down) = (plot.range(X), plot.range(Y));
    let mut marks = Vec::new();
    for limit in plot.limits.iter().filter(|limit| plot.shows(limit)) {
        let along = (0..LINE_COLUMNS).map(|step| step as f64 / (LINE_COLUMNS - 1) as f64);
        marks.extend(along.map(|fraction| match limit.axis {
            X => (limit.value, down.at(fraction), LIMIT_MARKS[X]),
            _ => (across.at(fraction), limit.value, LIMIT_MARKS[Y]),
        }));
    }
    marks.extend(plot.marks.iter().map(|mark| (mark.at[X].value, mark.at[Y].value, symbol(mark.standing))));
    let ends = [across.low, across.high].map(|end| printable(&quantity(end, plot.unit(X))));
    let body = labelled_grid(marks.into_iter(), (across, &plot.metrics[X].name, ends), (down, plot.unit(Y)));
    let standings: Vec<String> =
        plot.standings().into_iter().map(|it| format!("{} {}", symbol(it), it.name())).collect();
    let limits = plot.limits.iter().map(|limit| format!("{} {}", LIMIT_MARKS[limit.axis], plot.describe(limit)));
    let legend: String = once(standings.join("   ")).chain(limits).map(|line| printable(&line) + "\n").collect();
    let remarks = down.is_log.then(|| "log scale".into()).into_iter().chain(plot.direction());
    let title = once(plot.heading.clone()).chain(remarks).collect::<Vec<_>>().join(", ");
    format!("{}\n{body}{legend}", Style::new().bold().force_styling(colour).apply_to(printable(&title)))
}

fn best_so_far(chart: &Chart) -> String {
    let (improvements, visited) = (chart.improvements(), chart.x.values.len() as f64);
    let (low, high) = min_max(improvements.iter().map(|(_, best)| *best)).unwrap_or_default();
    let at = |column: usize| (visited - 1.0) * column as f64 / (LINE_COLUMNS - 1) as f64;
    let best_at = |x: f64| Some(improvements.iter().rfind(|(index, _)| *index as f64 <= x.round())?.1);
    let marks = (0..LINE_COLUMNS).map(at).filter_map(|x| Some((x + 1.0, best_at(x)?, MARKS[0])));
    scatter(chart, marks, AxisRange { low: 1.0, high: visited, is_log: false }, AxisRange::new(low, high))
}

fn history(chart: &Chart) -> String {
    let ((low, high), last) = (shown_range(chart), (chart.x.values.len() - 1) as f64);
    let figures = chart.cells.iter().filter_map(|((x, _), datum)| Some((*x as f64, datum.value()?, '·')));
    let at = |column: usize| last * column as f64 / (LINE_COLUMNS - 1) as f64;
    let level = |x: f64| Some((x, chart.overlays.first()?.values.get(x.round() as usize)?.1, '━'));
    let marks = figures.chain((0..LINE_COLUMNS).map(at).filter_map(level));
    scatter(chart, marks, AxisRange { low: 0.0, high: last, is_log: false }, AxisRange::new(low, high))
}

/// At most `max` evenly spaced indices of an axis.
fn sample_indices(axis: &ChartAxis, max: usize) -> impl Iterator<Item = usize> + Clone {
    (0..axis.values.len()).step_by(axis.values.len().div_ceil(max))
}

fn label(axis: &ChartAxis, index: usize) -> String {
    console::truncate_str(&printable(&axis.label(index)), 32, "…").into()
}

fn heat_map(chart: &Chart, y: &ChartAxis, scale: &Scale, span: AxisRange, colour: bool) -> String {
    let across = sample_indices(&chart.x, MAX_COLUMNS);
    let width = chart.cells.values().filter_map(|datum| Some(scale.digits(datum.value()?).len())).max().unwrap_or(0);
    let cell = |index| match chart.cells.get(&index) {
        None => String::new(),
        Some(Datum { estimate: Err(reason), .. }) => (*reason).into(),
        Some(Datum { estimate: Ok(estimate), highlight }) => {
            let score = chart.score(estimate.value, span);
            let star = if *highlight == Some(Highlight::Winner) { '*' } else { ' ' };
            let text = format!("{star}{:>width$}", scale.digits(estimate.value));
            if !colour {
                return format!("{text}{}", SHADES[(score * 4.0).round() as usize]);
            }
            let foreground = if score > 0.55 { 16 } else { 231 };
            let style = Style::new().on_color256(HEAT_COLOURS[(score * 9.0).round() as usize]).color256(foreground);
            style.force_styling(true).apply_to(format!("{text} ")).to_string()
        }
    };
    let corner = printable(&format!("{} ↓  {} →", y.name(), chart.x.name()));
    let header = once(corner).chain(across.clone().map(|x| format!("{} ", label(&chart.x, x)))).collect();
    let row = |row| once(label(y, row)).chain(across.clone().map(|x| cell((x, row)))).collect();
    let rows: Vec<Vec<String>> = once(header).chain(sample_indices(y, MAX_ROWS).map(row)).collect();
    aligned(&rows, &vec![true; rows[0].len()])
}

fn bars(chart: &Chart, (low, high): (f64, f64)) -> String {
    // Bars start at zero, so those of negative values go to the left.
    let span = AxisRange { low: low.min(0.0), high: high.max(0.0), is_log: false };
    let column = |value: f64| span.fraction(value) * BAR_COLUMNS;
    let row = |index: usize| {
        let datum = chart.cells[&(index, 0)];
        let value = datum.describe(|value| chart.quantity(value));
        let (zero, end) = (column(0.0), column(datum.value().unwrap_or(0.0)));
        let length = (end - zero).abs().ceil() as usize;
        let start = (zero.ceil() as usize).saturating_sub(if end < zero { length } else { 0 });
        let bar = " ".repeat(start) + &"█".repeat(length);
        let mut tail = if datum.highlight == Some(Highlight::Winner) { bar + " *" } else { bar };
        let marked = chart.overlays.iter().flat_map(|overlay| &overlay.values).filter(|(at, _)| *at == (index, 0));
        tail.extend(marked.map(|(_, value)| format!(" {REFERENCE_MARK} {}", chart.quantity(*value))));
        vec![label(&chart.x, index), printable(&value), printable(&tail)]
    };
    let header = vec![printable(&chart.x.name()), String::new(), String::new()];
    let rows: Vec<_> = once(header).chain(chart.leading_rows(MAX_ROWS).into_iter().map(row)).collect();
    aligned(&rows, &[true, true, false]) + &legend(chart)
}

fn overlay_mark(is_line: bool) -> char {
    if is_line { IDEAL_MARK } else { REFERENCE_MARK }
}

fn lines(chart: &Chart, numbers: &[f64], range: (f64, f64)) -> String {
    let across = AxisRange::of_axis(numbers);
    let mut overlays = Vec::new();
    for overlay in &chart.overlays {
        let corners: Vec<(f64, f64)> = overlay.values.iter().map(|((x, _), value)| (numbers[*x], *value)).collect();
        let at_column = |column: usize| {
            let x = across.at(column as f64 / (LINE_COLUMNS - 1) as f64);
            let [(x0, y0), (x1, y1)] = *corners.windows(2).find(|pair| x <= pair[1].0)? else { return None };
            Some((x, y0 + (y1 - y0) * (x - x0) / (x1 - x0)))
        };
        let marks =
            if overlay.is_line { (0..LINE_COLUMNS).step_by(2).filter_map(at_column).collect() } else { corners };
        overlays.extend(marks.into_iter().map(|(x, y)| (x, y, overlay_mark(overlay.is_line))));
    }
    let points =
        chart.cells.iter().filter_map(|((x, y), datum)| Some((numbers[*x], datum.value()?, MARKS[y % MARKS.len()])));
    let (low, high) = min_max(chart.overlay_values().chain([range.0, range.1])).unwrap_or(range);
    scatter(chart, overlays.into_iter().chain(points), across, AxisRange::new(low, high)) + &legend(chart)
}

fn legend(chart: &Chart) -> String {
    let series = chart.y.iter().map(|y| {
        let entries = MARKS.iter().zip(0..y.values.len()).map(|(mark, index)| format!("{mark} {}", label(y, index)));
        format!("{}:  {}", y.name(), entries.collect::<Vec<_>>().join("   "))
    });
    let overlays = chart.overlays.iter().map(|overlay| format!("{} {}", overlay_mark(overlay.is_line), overlay.name));
    series.chain(overlays).map(|line| printable(&line) + "\n").collect()
}

fn scatter(chart: &Chart, marks: impl Iterator<Item = (f64, f64, char)>, across: AxisRange, down: AxisRange) -> String {
    let ends = [label(&chart.x, 0), label(&chart.x, chart.x.values.len() - 1)];
    labelled_grid(marks, (across, &chart.x.name(), ends), (down, chart.unit()))
}

/// Draws each `(x, y, character)`. Later marks cover earlier ones. The horizontal axis comes with its name and the labels
/// of its ends, and the vertical one with its unit.
fn labelled_grid(
    marks: impl Iterator<Item = (f64, f64, char)>,
    (across, name, ends): (AxisRange, &str, [String; 2]),
    (down, unit): (AxisRange, Option<&str>),
) -> String {
    let mut canvas = [[' '; LINE_COLUMNS]; LINE_ROWS];
    for (x, y, mark) in marks {
        let row = ((1.0 - down.fraction(y)) * (LINE_ROWS - 1) as f64).round() as usize;
        canvas[row][(across.fraction(x) * (LINE_COLUMNS - 1) as f64).round() as usize] = mark;
    }
    let row = |(row, marks): (usize, &[char; LINE_COLUMNS])| {
        let value = down.at(1.0 - row as f64 / (LINE_ROWS - 1) as f64);
        let tick = if row % 4 == 3 || row == 0 { printable(&quantity(value, unit)) } else { String::new() };
        vec![tick, format!("│{}", String::from_iter(marks))]
    };
    let mut rows: Vec<Vec<String>> = canvas.iter().enumerate().map(row).collect();
    let name = format!("{}{}", printable(name), if across.is_log { " (log)" } else { "" });
    let between = LINE_COLUMNS.saturating_sub(ends.iter().map(|end| end.chars().count()).sum());
    rows.push(vec![String::new(), format!("└{}", "─".repeat(LINE_COLUMNS))]);
    rows.push(vec![String::new(), format!(" {}{name:^between$}{}", ends[0], ends[1])]);
    aligned(&rows, &[true, false])
}
