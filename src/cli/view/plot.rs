//! Charts drawn in text.

use console::Style;

use super::chart::{Axis, Chart, Flag, Form, Spot};
use super::span::{Span, extremes};
use super::text::{aligned, printable};
use super::units::{Scale, quantity};

const SHADES: [char; 5] = [' ', '░', '▒', '▓', '█'];
/// From dark blue through green to yellow, in the terminal's 256 colours.
const HEAT: [u8; 10] = [53, 54, 60, 24, 30, 36, 71, 113, 149, 226];
const MARKS: [char; 6] = ['•', '+', 'x', 'o', '*', '#'];
const IDEAL_MARK: char = '·';
const REFERENCE_MARK: char = '◇';
const BAR_COLUMNS: f64 = 40.0;
const LINE_ROWS: usize = 12;
const LINE_COLUMNS: usize = 64;
const MOST_COLUMNS: usize = 16;
const MOST_ROWS: usize = 32;

pub fn draw(chart: &Chart, colour: bool) -> String {
    let Some(range) = chart.range() else { return String::new() };
    let mut title = chart.heading();
    let body = match (chart.form, &chart.y, chart.x.numbers()) {
        (Form::Lines, _, Some(numbers)) => lines(chart, &numbers, range),
        (Form::BestSoFar, ..) => best_so_far(chart),
        (_, Some(y), _) => {
            let scale = Scale::for_range(range, chart.unit());
            if !scale.unit.is_empty() {
                title += &format!(" ({})", scale.unit);
            }
            if chart.x.values.len() > MOST_COLUMNS || y.values.len() > MOST_ROWS {
                title += ", an even sample of the cells";
            }
            heat_map(chart, y, &scale, chart.heat_span(range), colour)
        }
        _ => {
            title.extend(chart.rows_remark(MOST_ROWS).map(|remark| format!(", {remark}")));
            bars(chart, range)
        }
    };
    format!("{}\n{body}", Style::new().bold().force_styling(colour).apply_to(printable(&title)))
}

fn best_so_far(chart: &Chart) -> String {
    let (records, visited) = (chart.records(), chart.x.values.len() as f64);
    let (low, high) = extremes(records.iter().map(|(_, best)| *best)).unwrap_or_default();
    let at = |column: usize| (visited - 1.0) * column as f64 / (LINE_COLUMNS - 1) as f64;
    let marks = (0..LINE_COLUMNS)
        .map(at)
        .filter_map(|x| Some((x + 1.0, records.iter().rfind(|(place, _)| *place as f64 <= x.round())?.1, MARKS[0])));
    scatter(chart, marks, Span { low: 1.0, high: visited, is_log: false }, Span::new(low, high))
}

/// At most `most` places of an axis, evenly spread.
fn thinned(axis: &Axis, most: usize) -> impl Iterator<Item = usize> + Clone {
    (0..axis.values.len()).step_by(axis.values.len().div_ceil(most))
}

fn label(axis: &Axis, place: usize) -> String {
    console::truncate_str(&printable(&axis.label(place)), 32, "…").into()
}

fn heat_map(chart: &Chart, y: &Axis, scale: &Scale, span: Span, colour: bool) -> String {
    let across = thinned(&chart.x, MOST_COLUMNS);
    let width = chart.cells.values().filter_map(|spot| Some(scale.digits(spot.value()?).len())).max().unwrap_or(0);
    let cell = |place| match chart.cells.get(&place) {
        None => String::new(),
        Some(Spot { figure: Err(absence), .. }) => (*absence).into(),
        Some(Spot { figure: Ok(estimate), flag }) => {
            let (merit, star) =
                (chart.merit(estimate.value, span), if *flag == Some(Flag::Winner) { '*' } else { ' ' });
            let text = format!("{star}{:>width$}", scale.digits(estimate.value));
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
    let corner = printable(&format!("{} ↓  {} →", y.name(), chart.x.name()));
    let mut rows = vec![
        std::iter::once(corner).chain(across.clone().map(|x| format!("{} ", label(&chart.x, x)))).collect::<Vec<_>>(),
    ];
    rows.extend(
        thinned(y, MOST_ROWS)
            .map(|row| std::iter::once(label(y, row)).chain(across.clone().map(|x| cell((x, row)))).collect()),
    );
    aligned(&rows, &vec![true; rows[0].len()], false)
}

fn bars(chart: &Chart, (low, high): (f64, f64)) -> String {
    let longest = high.abs().max(low.abs());
    let row = |place: usize| {
        let spot = chart.cells[&(place, 0)];
        let figure = spot.figure.map_or_else(String::from, |estimate| quantity(estimate.value, chart.unit()));
        let bar = "█".repeat((spot.value().unwrap_or(0.0).abs() / longest * BAR_COLUMNS).ceil() as usize);
        let mut tail = if spot.flag == Some(Flag::Winner) { bar + " *" } else { bar };
        let marked = chart.guides.iter().flat_map(|guide| &guide.values).filter(|(at, _)| *at == (place, 0));
        tail.extend(marked.map(|(_, value)| format!(" {REFERENCE_MARK} {}", quantity(*value, chart.unit()))));
        vec![label(&chart.x, place), printable(&figure), printable(&tail)]
    };
    let header = vec![printable(&chart.x.name()), String::new(), String::new()];
    let rows: Vec<_> = std::iter::once(header).chain(chart.leading_rows(MOST_ROWS).into_iter().map(row)).collect();
    aligned(&rows, &[true, true, false], false) + &legend(chart)
}

fn guide_mark(is_line: bool) -> char {
    if is_line { IDEAL_MARK } else { REFERENCE_MARK }
}

fn lines(chart: &Chart, numbers: &[f64], range: (f64, f64)) -> String {
    let across = Span::of_axis(numbers);
    let mut guides = Vec::new();
    for guide in &chart.guides {
        let corners: Vec<(f64, f64)> = guide.values.iter().map(|((x, _), value)| (numbers[*x], *value)).collect();
        let at_column = |column: usize| {
            let x = across.at(column as f64 / (LINE_COLUMNS - 1) as f64);
            let [(x0, y0), (x1, y1)] = *corners.windows(2).find(|pair| x <= pair[1].0)? else { return None };
            Some((x, y0 + (y1 - y0) * (x - x0) / (x1 - x0)))
        };
        let marks = if guide.is_line { (0..LINE_COLUMNS).step_by(2).filter_map(at_column).collect() } else { corners };
        guides.extend(marks.into_iter().map(|(x, y)| (x, y, guide_mark(guide.is_line))));
    }
    let points =
        chart.cells.iter().filter_map(|((x, y), spot)| Some((numbers[*x], spot.value()?, MARKS[y % MARKS.len()])));
    let (low, high) = extremes(chart.guide_values().chain([range.0, range.1])).unwrap_or(range);
    scatter(chart, guides.into_iter().chain(points), across, Span::new(low, high)) + &legend(chart)
}

fn legend(chart: &Chart) -> String {
    let series = chart.y.iter().map(|y| {
        let entries =
            MARKS.iter().take(y.values.len()).enumerate().map(|(place, mark)| format!("{mark} {}", label(y, place)));
        format!("{}:  {}", y.name(), entries.collect::<Vec<_>>().join("   "))
    });
    let guides = chart.guides.iter().map(|guide| format!("{} {}", guide_mark(guide.is_line), guide.name));
    series.chain(guides).map(|line| printable(&line) + "\n").collect()
}

/// Marks at (x, y).
fn scatter(chart: &Chart, marks: impl Iterator<Item = (f64, f64, char)>, across: Span, down: Span) -> String {
    let mut canvas = [[' '; LINE_COLUMNS]; LINE_ROWS];
    for (x, y, mark) in marks {
        let row = ((1.0 - down.share(y)) * (LINE_ROWS - 1) as f64).round() as usize;
        canvas[row][(across.share(x) * (LINE_COLUMNS - 1) as f64).round() as usize] = mark;
    }
    let tick = |row: usize| {
        if row % 4 == 3 || row == 0 {
            printable(&quantity(down.at(1.0 - row as f64 / (LINE_ROWS - 1) as f64), chart.unit()))
        } else {
            String::new()
        }
    };
    let mut rows: Vec<Vec<String>> = canvas
        .iter()
        .enumerate()
        .map(|(row, marks)| vec![tick(row), format!("│{}", String::from_iter(marks))])
        .collect();
    let ends = [label(&chart.x, 0), label(&chart.x, chart.x.values.len() - 1)];
    let name = format!("{}{}", printable(&chart.x.name()), if across.is_log { " (log)" } else { "" });
    let between = LINE_COLUMNS.saturating_sub(ends[0].len() + ends[1].len());
    rows.push(vec![String::new(), format!("└{}", "─".repeat(LINE_COLUMNS))]);
    rows.push(vec![String::new(), format!(" {}{name:^between$}{}", ends[0], ends[1])]);
    aligned(&rows, &[true, false], false)
}
