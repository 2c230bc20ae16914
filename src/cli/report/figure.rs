//! Picks one plot of a report, and renders it as an SVG file.

use std::collections::HashSet;

use super::{Block, Report, svg};
use crate::cli::view::chart::Chart;
use crate::cli::view::text::{clipped, printable};
use crate::cli::view::trade_off::{TradeOff, Y};
use crate::model::{Error, Result};

/// How many plots a message lists.
const MAX_LISTED: usize = 24;

/// Which plot to draw, and how.
pub struct FigureRequest<'a> {
    /// A plot's number, or words of its title.
    pub plot: Option<&'a str>,
    /// Without `plot`, the first plot of this metric is drawn.
    pub metric: Option<&'a str>,
    /// In pixels, at 96 to the inch.
    pub width: f64,
}

pub struct Figure {
    pub svg: String,
    /// Lines that list the plots, if there were several and none was asked for.
    pub choices: Option<String>,
}

enum Plot<'r> {
    Chart(&'r Chart),
    TradeOff(&'r TradeOff),
}

impl Report {
    pub fn figure(self, request: &FigureRequest<'_>) -> Result<Figure> {
        let (report, mut plots) = (self.for_sharing(), Vec::new());
        for block in report.sections.iter().flat_map(|section| &section.blocks) {
            match block {
                Block::Plots(charts) => {
                    plots.extend(charts.shown.iter().filter(|it| it.range().is_some()).map(Plot::Chart))
                }
                Block::TradeOffs(trade_offs, _) => plots.extend(trade_offs.iter().map(Plot::TradeOff)),
                _ => {}
            }
        }
        if plots.is_empty() {
            return Err(
                Error::input("these results have no plot").help("a plot needs figures; `runner show` lists them")
            );
        }
        let index = match (request.plot, request.metric) {
            (Some(wanted), _) => find(&plots, wanted)?,
            (None, Some(metric)) => plots.iter().position(|plot| plot.metric() == metric).ok_or_else(|| {
                let all = listing(&plots, &Vec::from_iter(0..plots.len()));
                Error::input(format!("no plot shows `{metric}`")).help(format!("choose one with `--plot`:{all}"))
            })?,
            (None, None) => 0,
        };
        let heading = plots[index].heading();
        let svg = match plots[index] {
            Plot::Chart(chart) => svg::chart_file(chart, request.width),
            Plot::TradeOff(trade_off) => svg::trade_off_file(trade_off, request.width),
        };
        let choices = (request.plot.is_none() && plots.len() > 1).then(|| {
            let all = listing(&plots, &Vec::from_iter(0..plots.len()));
            format!("This is plot {}, `{}`. `--plot` chooses another:{all}", index + 1, printable(&heading))
        });
        Ok(Figure { svg, choices })
    }
}

impl Plot<'_> {
    fn heading(&self) -> String {
        match self {
            Self::Chart(chart) => chart.heading(),
            Self::TradeOff(plot) => plot.heading.clone(),
        }
    }

    fn metric(&self) -> &str {
        match self {
            Self::Chart(chart) => &chart.metric.name,
            Self::TradeOff(plot) => &plot.metrics[Y].name,
        }
    }
}

/// The plot with this number, or the only one whose title has these words. A title of no other words comes first.
fn find(plots: &[Plot<'_>], wanted: &str) -> Result<usize> {
    let words = |text: &str| -> HashSet<String> {
        text.split_whitespace().map(|word| word.trim_end_matches([':', ',']).into()).collect()
    };
    let (all, wanted_words) = (Vec::from_iter(0..plots.len()), words(wanted));
    let matching = |test: &dyn Fn(usize, HashSet<String>) -> bool| {
        Vec::from_iter(all.iter().copied().filter(|index| test(*index, words(&plots[*index].heading()))))
    };
    let candidates = [
        matching(&|index, _| wanted.parse() == Ok(index + 1)),
        matching(&|_, title| title == wanted_words),
        matching(&|index, title| wanted_words.iter().all(|word| title.contains(word) || word == plots[index].metric())),
    ];
    let (message, listed) = match candidates.iter().find(|found| !found.is_empty()) {
        Some(found) if found.len() == 1 => return Ok(found[0]),
        Some(found) => (format!("`--plot {wanted}` fits {} plots", found.len()), found),
        None => (format!("there is no plot `{wanted}`"), &all),
    };
    Err(Error::input(message).help(format!("give a number, or words of a title:{}", listing(plots, listed))))
}

/// The numbers and titles of some plots, each on a new line.
fn listing(plots: &[Plot<'_>], indices: &[usize]) -> String {
    let line = |index: &usize| format!("\n{:>4}  {}", index + 1, printable(&clipped(&plots[*index].heading(), 100)));
    let rest = (indices.len() > MAX_LISTED).then(|| format!("\n      … and {} more", indices.len() - MAX_LISTED));
    indices.iter().take(MAX_LISTED).map(line).chain(rest).collect()
}
