//! Charts drawn in text.

use console::Style;

use super::chart::{Axis, Chart, Span, axis_span};
use super::text::{aligned, printable};
use super::units::{Scale, quantity};
use crate::model::describe_bindings;
use crate::results::{Problem, Run};

const SHADES: [char; 5] = [' ', '░', '▒', '▓', '█'];
/// From dark blue through green to yellow, in the terminal's 256 colours.
const HEAT: [u8; 10] = [53, 54, 60, 24, 30, 36, 71, 113, 149, 226];
const MARKS: [char; 6] = ['•', '+', 'x', 'o', '*', '#'];
const LINE_ROWS: usize = 12;
const LINE_COLUMNS: usize = 64;
const MOST_COLUMNS: usize = 16;
const MOST_ROWS: usize = 32;

pub fn draw(chart: &Chart, run: &Run, colour: bool) -> String {
    let Some(range) = chart.range() else { return String::new() };
    let (body, unit) = match (&chart.y, chart.x.numbers()) {
        (_, Some(numbers)) if chart.suits_lines() => (lines(chart, &numbers, range), String::new()),
        (Some(y), _) => {
            let scale = Scale::for_value(range.0.abs().max(range.1.abs() / 1_000.0), chart.metric.unit.as_deref());
            (
                heat_map(chart, y, run, &scale, range, colour),
                if scale.unit.is_empty() { scale.unit } else { format!(" ({})", scale.unit) },
            )
        }
        (None, _) => (bars(chart, run, range), String::new()),
    };
    let title = if chart.title.is_empty() { String::new() } else { format!("{}: ", chart.title) };
    let reduced = if chart.is_reduced { ", best over the other parameters" } else { "" };
    format!(
        "{}\n{body}",
        Style::new()
            .bold()
            .force_styling(colour)
            .apply_to(printable(&format!("{title}{}{unit}{reduced}", chart.metric.name)))
    )
}

/// The best median so far, against the points visited.
pub fn best_so_far(run: &Run, problem: &Problem, colour: bool) -> Option<String> {
    let (metric, steps) = run.best_so_far(problem)?;
    let (visited, first, last) = (problem.members.len() as f64, steps.first()?.1, steps.last()?.1);
    let at = |column: usize| 1.0 + (visited - 1.0) * column as f64 / (LINE_COLUMNS - 1) as f64;
    let marks = (0..LINE_COLUMNS)
        .map(at)
        .filter_map(|x| Some((x, steps.iter().rfind(|(place, _)| *place as f64 <= x.round())?.1, 0)));
    let (across, down) = (Span { low: 1.0, high: visited, is_log: false }, Span::new(first.min(last), first.max(last)));
    let title = format!("{} best so far: {}", describe_bindings(&problem.values), metric.name);
    let body =
        scatter(marks, across, down, "points visited", &["1".into(), visited.to_string()], metric.unit.as_deref());
    Some(format!("{}\n{body}", Style::new().bold().force_styling(colour).apply_to(printable(title.trim()))))
}

/// At most `most` places of an axis, evenly spread.
fn thinned(axis: &Axis, most: usize) -> impl Iterator<Item = usize> + Clone {
    (0..axis.values.len()).step_by(axis.values.len().div_ceil(most))
}

fn label(axis: &Axis, place: usize) -> String {
    console::truncate_str(&printable(&axis.values[place].to_string()), 32, "…").into()
}

/// Why a visited point has no figure.
fn absence(run: &Run, point: usize) -> String {
    let outcome = &run.points[point];
    if outcome.failure.is_some() { outcome.status().name() } else { outcome.stopped.name() }.into()
}

fn heat_map(chart: &Chart, y: &Axis, run: &Run, scale: &Scale, range: (f64, f64), colour: bool) -> String {
    let across = thinned(&chart.x, MOST_COLUMNS);
    let width = chart.cells.values().filter_map(|(_, median)| Some(scale.digits((*median)?).len())).max().unwrap_or(0);
    let cell = |place| match chart.cells.get(&place) {
        None => String::new(),
        Some((point, None)) => absence(run, *point),
        Some((point, Some(median))) => {
            let (merit, star) = (chart.merit(*median, range), if chart.winner == Some(*point) { '*' } else { ' ' });
            let text = format!("{star}{:>width$}", scale.digits(*median));
            if !colour {
                return format!("{text}{}", SHADES[(merit * 4.0).round() as usize]);
            }
            let style = Style::new().on_color256(HEAT[(merit * 9.0).round() as usize]).color256(if merit > 0.55 {
                16
            } else {
                231
            });
            style.force_styling(true).apply_to(format!("{text} ")).to_string()
        }
    };
    let corner = printable(&format!("{} ↓  {} →", y.name, chart.x.name));
    let mut rows = vec![
        std::iter::once(corner).chain(across.clone().map(|x| format!("{} ", label(&chart.x, x)))).collect::<Vec<_>>(),
    ];
    rows.extend(
        thinned(y, MOST_ROWS)
            .map(|row| std::iter::once(label(y, row)).chain(across.clone().map(|x| cell((x, row)))).collect()),
    );
    aligned(&rows, &vec![true; rows[0].len()], false)
}

fn bars(chart: &Chart, run: &Run, (low, high): (f64, f64)) -> String {
    let longest = high.abs().max(low.abs());
    let row = |place| match chart.cells.get(&(place, 0))? {
        (point, None) => Some(vec![label(&chart.x, place), absence(run, *point), String::new()]),
        (point, Some(median)) => {
            let bar = "█".repeat((median.abs() / longest * 40.0).ceil() as usize);
            let star = if chart.winner == Some(*point) { " *" } else { "" };
            Some(vec![label(&chart.x, place), quantity(*median, chart.metric.unit.as_deref()), format!("{bar}{star}")])
        }
    };
    let header = vec![printable(&chart.x.name), String::new(), String::new()];
    aligned(
        &std::iter::once(header).chain(thinned(&chart.x, MOST_ROWS).filter_map(row)).collect::<Vec<_>>(),
        &[true, true, false],
        false,
    )
}

fn lines(chart: &Chart, numbers: &[f64], (low, high): (f64, f64)) -> String {
    let points = chart.cells.iter().filter_map(|((x, series), (_, median))| Some((numbers[*x], (*median)?, *series)));
    let (across, down) = (axis_span(numbers), Span::new(low, high));
    let ends = [label(&chart.x, 0), label(&chart.x, numbers.len() - 1)];
    let mut text = scatter(points, across, down, &chart.x.name, &ends, chart.metric.unit.as_deref());
    if let Some(y) = &chart.y {
        let entries: Vec<String> = MARKS
            .iter()
            .take(y.values.len())
            .enumerate()
            .map(|(place, mark)| format!("{mark} {}", label(y, place)))
            .collect();
        text += &format!("{}:  {}\n", printable(&y.name), entries.join("   "));
    }
    text
}

/// Marks at (x, y), one kind for each series.
fn scatter(
    points: impl Iterator<Item = (f64, f64, usize)>,
    across: Span,
    down: Span,
    name: &str,
    ends: &[String; 2],
    unit: Option<&str>,
) -> String {
    let mut canvas = [[' '; LINE_COLUMNS]; LINE_ROWS];
    for (x, y, series) in points {
        let row = ((1.0 - down.share(y)) * (LINE_ROWS - 1) as f64).round() as usize;
        canvas[row][(across.share(x.max(across.low)) * (LINE_COLUMNS - 1) as f64).round() as usize] =
            MARKS[series % MARKS.len()];
    }
    let tick = |row: usize| {
        if row % 4 == 3 || row == 0 {
            quantity(down.at(1.0 - row as f64 / (LINE_ROWS - 1) as f64), unit)
        } else {
            String::new()
        }
    };
    let mut rows: Vec<Vec<String>> = canvas
        .iter()
        .enumerate()
        .map(|(row, marks)| vec![tick(row), format!("│{}", String::from_iter(marks))])
        .collect();
    let name = format!("{}{}", printable(name), if across.is_log { " (log)" } else { "" });
    let between = LINE_COLUMNS.saturating_sub(ends[0].len() + ends[1].len());
    rows.push(vec![String::new(), format!("└{}", "─".repeat(LINE_COLUMNS))]);
    rows.push(vec![String::new(), format!(" {}{name:^between$}{}", ends[0], ends[1])]);
    aligned(&rows, &[true, false], false)
}
