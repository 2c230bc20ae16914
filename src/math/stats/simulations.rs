//! Seeded simulations which check that the statistics keep their error rates. `--nocapture` prints the rates.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{
    Interval, Readings, Selection, SignificanceTest, Verdict, VerdictRule, is_precise, median_interval,
    median_interval_of_best, sorted,
};

const SIMULATIONS: u32 = 10_000;

fn normal(rng: &mut Pcg64) -> f64 {
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * rng.random::<f64>()).cos()
}

/// Prints and returns the fraction of simulations in which an event happens.
fn rate(label: &str, mut happens: impl FnMut(&mut Pcg64) -> bool) -> f64 {
    rates(label, SIMULATIONS, |rng| [happens(rng)])[0]
}

/// Like [`rate`], for several events of the same `count` simulations.
fn rates<const N: usize>(label: &str, count: u32, mut happen: impl FnMut(&mut Pcg64) -> [bool; N]) -> [f64; N] {
    let (mut rng, mut totals) = (Pcg64::seed_from_u64(1), [0; N]);
    for _ in 0..count {
        totals.iter_mut().zip(happen(&mut rng)).for_each(|(total, happened)| *total += u32::from(happened));
    }
    let rates = totals.map(|total| f64::from(total) / f64::from(count));
    println!("{label}: {} of {count}", rates.map(|rate| format!("{:.2}%", rate * 100.0)).join(", "));
    rates
}

/// Readings with a median of `centre` and 2% noise.
fn noisy(rng: &mut Pcg64, centre: f64, count: usize) -> Vec<f64> {
    (0..count).map(|_| centre * (1.0 + 0.02 * normal(rng))).collect()
}

fn covers(interval: Option<Interval>, truth: f64) -> bool {
    interval.is_some_and(|interval| (interval.low..=interval.high).contains(&truth))
}

fn rule(test: SignificanceTest) -> VerdictRule {
    VerdictRule { test, threshold: 0.01, higher_is_better: false }
}

#[test]
fn identical_code_rarely_gets_a_verdict_when_tested_after_every_round() {
    for points in [1, 20] {
        let false_verdicts = rate(&format!("false verdicts over 400 rounds, {points} points"), |rng| {
            // The background load changes now and then, and the noise is too large for the threshold to filter out.
            let mut load = 1.0;
            let mut reading = || {
                load = if rng.random_bool(0.02) { rng.random_range(1.0..3.0) } else { load };
                (load * (1.0 + rng.random::<f64>()), rng.random_bool(0.5))
            };
            let mut round = || match (reading(), reading()) {
                ((first, true), (second, _)) => (first, second),
                ((first, false), (second, _)) => (second, first),
            };
            let sides: Vec<(Vec<f64>, Vec<f64>)> = (0..points).map(|_| (0..400).map(|_| round()).unzip()).collect();
            // The sequential p-value is the minimum over all rounds so far, so checking the last round covers them all.
            sides
                .iter()
                .any(|(old, new)| SignificanceTest::Sequential.p_value(old, new) * f64::from(points) <= super::ALPHA)
        });
        assert!(false_verdicts < 0.05 && false_verdicts > 0.0);
    }
}

#[test]
fn a_change_of_5_percent_in_one_of_50_points_is_found() {
    for (test, rounds) in [(SignificanceTest::MannWhitney, 20), (SignificanceTest::Sequential, 50)] {
        let found = rate(&format!("{test:?} finds 5% in {rounds} samples"), |rng| {
            let (old, new) = (noisy(rng, 1.0, rounds), noisy(rng, 1.05, rounds));
            // With 49 unchanged points, the changed one must pass the strictest bound of Holm's correction.
            let pairs = [(&old[..], &new[..])].into_iter().chain(std::iter::repeat_n((&[1.0][..], &[1.0][..]), 49));
            rule(test).compare(pairs)[0].verdict == Verdict::Worse
        });
        assert!(found >= 0.95);
    }
}

#[test]
fn intervals_cover_the_median_after_the_default_stopping_rule() {
    type Noise = fn(&mut Pcg64) -> f64;
    // Each distribution has a median of 0.
    let shapes: [(&str, Noise); 4] = [
        ("normal", normal),
        ("skewed", |rng| normal(rng).exp() - 1.0),
        ("two equal humps", |rng| 0.3 * normal(rng) + if rng.random_bool(0.5) { 1.0 } else { -1.0 }),
        ("two unequal humps", |rng| {
            if rng.random_bool(0.4) { 5.0 + rng.random::<f64>() } else { rng.random::<f64>() - 5.0 / 6.0 }
        }),
    ];
    for ((name, noise), scale) in shapes.into_iter().flat_map(|shape| [0.005, 0.02, 0.05].map(|scale| (shape, scale))) {
        let covered = rate(&format!("coverage, {name} noise of {scale}"), |rng| {
            let mut samples: Vec<f64> = Vec::new();
            while samples.len() < 8 || (samples.len() < 100 && !is_precise(&samples, 0.01)) {
                let sample = 1.0 + scale * noise(rng);
                samples.insert(samples.partition_point(|earlier| *earlier < sample), sample);
            }
            covers(median_interval(&samples), 1.0)
        });
        assert!(covered >= 0.93);
    }
}

/// The verdict of a paired comparison that is checked after every round, as `--against` and `promote` do.
fn sequential_verdict(rng: &mut Pcg64, change: f64, seeks_gain: bool) -> Verdict {
    let (rule, old, new) = (rule(SignificanceTest::Sequential), noisy(rng, 1.0, 400), noisy(rng, 1.0 + change, 400));
    let mut results = (1..=400).map(|rounds| rule.compare([(&old[..rounds], &new[..rounds])])[0]);
    results.find(|result| rule.is_settled(result, seeks_gain)).map_or(Verdict::Inconclusive, |result| result.verdict)
}

#[test]
fn a_change_counts_only_beyond_the_threshold_however_often_it_is_tested() {
    // A change for the worse is what `--against` looks for, and one for the better is what `promote` does.
    for (change, is_beyond) in [(0.007, false), (0.01, false), (0.05, true), (-0.007, false), (-0.05, true)] {
        let verdict = if change > 0.0 { Verdict::Worse } else { Verdict::Better };
        let [called] = rates(&format!("a change of {change} is called {}", verdict.name()), 300, |rng| {
            [sequential_verdict(rng, change, change < 0.0) == verdict]
        });
        assert!(if is_beyond { called >= 0.95 } else { called <= 0.05 });
    }
}

#[test]
fn a_change_between_finished_runs_counts_only_beyond_the_threshold() {
    for test in [SignificanceTest::MannWhitney, SignificanceTest::Mood] {
        for count in [20, 100] {
            let label = format!("{test:?} calls 0.7%, 1% and 5% worse from {count} samples");
            let [below, at, above] = rates(&label, 2_000, |rng| {
                [1.007, 1.01, 1.05].map(|centre| {
                    let (old, new) = (noisy(rng, 1.0, count), noisy(rng, centre, count));
                    rule(test).compare([(&old[..], &new[..])])[0].verdict == Verdict::Worse
                })
            });
            assert!(below <= 0.05 && at <= 0.05 && above >= 0.95);
        }
    }
}

/// Holds a final stage among settings with these true times, of which the first is the baseline. Returns whether
/// `speedup_low > 1`, whether the intervals of the winner's speed-up and time cover the truth, and whether a setting
/// that is not the best won without a tie.
fn final_stage(rng: &mut Pcg64, times: &[f64], rounds: usize) -> [bool; 4] {
    let samples: Vec<_> = times.iter().map(|time| sorted(noisy(rng, *time, rounds))).collect();
    let finalists: Vec<_> = samples.iter().map(|it| Readings::new(it.iter().map(|time| (*time, 0.0)), false)).collect();
    let Selection { best, ties, contenders } = Selection::among(&finalists).unwrap();
    let speedup = finalists[best].gain(&finalists[0], contenders).unwrap().1;
    [
        best != 0 && speedup.unwrap().low > 1.0,
        best == 0 || covers(speedup, times[0] / times[best]),
        covers(median_interval_of_best(&samples[best], contenders), times[best]),
        ties.is_empty() && times.iter().any(|time| *time < times[best]),
    ]
}

#[test]
fn a_winners_intervals_allow_for_its_having_been_chosen() {
    let close: Vec<f64> = (0..10).map(|step| 1.0 - 0.003 * f64::from(step)).collect();
    let one_better = [&[1.0; 9][..], &[0.95]].concat();
    let fields = [
        ("10 identical", &[1.0; 10][..]),
        ("3 identical", &[1.0; 3]),
        ("10 close", &close),
        ("1 of 10 better", &one_better),
    ];
    for ((name, times), rounds) in fields.into_iter().flat_map(|field| [(field, 8), (field, 20)]) {
        let label = format!("{name}, {rounds} rounds: speedup_low > 1, speed-up covered, time covered, wrong winner");
        let [gains, speedup, time, wrong] = rates(&label, 4_000, |rng| final_stage(rng, times, rounds));
        assert!(speedup >= 0.94 && time >= 0.94 && wrong <= 0.01);
        assert!(!name.contains("identical") || gains <= 0.03);
        assert!(!name.contains("better") || rounds < 20 || gains >= 0.95);
    }
}

#[test]
fn waiting_that_falls_on_the_better_setting_names_no_wrong_winner() {
    let [wrong, false_gain] = rates("under uneven load: wrong winner, speedup_low > 1", 2_000, |rng| {
        // The baseline is 10% faster, but most of its samples lose 30% to 70% of their time, and few of its rival's.
        let finalists = [(1.0, 0.9), (1.1, 0.1)].map(|(time, chance)| {
            let quiet = noisy(rng, time, 20);
            let disturb = |time: f64| {
                let waited = if rng.random_bool(chance) { rng.random_range(0.3..0.7) } else { 0.0 };
                (time / (1.0 - waited), waited)
            };
            let samples: Vec<_> = quiet.into_iter().map(disturb).collect();
            Readings::new(samples.into_iter(), false)
        });
        let Selection { best, ties, contenders } = Selection::among(&finalists).unwrap();
        [best == 1 && ties.is_empty(), finalists[1].gain(&finalists[0], contenders).unwrap().1.unwrap().low > 1.0]
    });
    assert!(wrong <= 0.01 && false_gain <= 0.01);
}
