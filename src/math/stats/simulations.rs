//! Seeded simulations that hold the statistics to their error rates. `--nocapture` prints the rates.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Rule, Test, Verdict, is_precise, median_interval};

const TRIALS: u32 = 10_000;

fn normal(random: &mut Pcg64) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

fn rate(what: &str, mut happens: impl FnMut(&mut Pcg64) -> bool) -> f64 {
    let mut random = Pcg64::seed_from_u64(1);
    let rate = (0..TRIALS).filter(|_| happens(&mut random)).count() as f64 / f64::from(TRIALS);
    println!("{what}: {:.2}% of {TRIALS}", rate * 100.0);
    rate
}

fn rule(test: Test) -> Rule {
    Rule { test, threshold: 0.01, higher_is_better: false }
}

#[test]
fn identical_code_rarely_gets_a_verdict_however_often_it_is_looked_at() {
    for points in [1, 20] {
        let false_verdicts = rate(&format!("false verdicts over 400 rounds, {points} points"), |random| {
            // A load that comes and goes, over noise so heavy that the threshold is no help.
            let mut load = 1.0;
            let mut reading = || {
                load = if random.random_bool(0.02) { random.random_range(1.0..3.0) } else { load };
                (load * (1.0 + random.random::<f64>()), random.random_bool(0.5))
            };
            let mut round = || match (reading(), reading()) {
                ((first, true), (second, _)) => (first, second),
                ((first, false), (second, _)) => (second, first),
            };
            let sides: Vec<(Vec<f64>, Vec<f64>)> = (0..points).map(|_| (0..400).map(|_| round()).unzip()).collect();
            // The p-value keeps the least that any look saw, so the last look bounds them all.
            sides.iter().any(|(old, new)| Test::Sequential.p_value(old, new) * f64::from(points) <= super::ALPHA)
        });
        assert!(false_verdicts < 0.05 && false_verdicts > 0.0);
    }
}

#[test]
fn a_change_of_5_percent_in_one_of_50_points_is_found() {
    for test in [Test::MannWhitney, Test::Sequential] {
        let found = rate(&format!("{test:?} finds 5% in 20 samples"), |random| {
            let mut side =
                |centre: f64| -> Vec<f64> { (0..20).map(|_| centre * (1.0 + 0.02 * normal(random))).collect() };
            let (old, new) = (side(1.0), side(1.05));
            // Unchanged points leave the changed one Holm's strictest bound.
            let pairs = [(&old[..], &new[..])].into_iter().chain(std::iter::repeat_n((&[1.0][..], &[1.0][..]), 49));
            rule(test).judge(pairs)[0].verdict == Verdict::Worse
        });
        assert!(found >= if test == Test::MannWhitney { 0.95 } else { 0.75 });
    }
}

#[test]
fn intervals_cover_the_median_after_the_default_stopping_rule() {
    type Noise = fn(&mut Pcg64) -> f64;
    // Each has the median 0.
    let shapes: [(&str, Noise); 4] = [
        ("normal", normal),
        ("skewed", |random| normal(random).exp() - 1.0),
        ("two equal humps", |random| 0.3 * normal(random) + if random.random_bool(0.5) { 1.0 } else { -1.0 }),
        ("two unequal humps", |random| {
            if random.random_bool(0.4) { 5.0 + random.random::<f64>() } else { random.random::<f64>() - 5.0 / 6.0 }
        }),
    ];
    for ((name, noise), scale) in shapes.into_iter().flat_map(|shape| [0.005, 0.02, 0.05].map(|scale| (shape, scale))) {
        let covered = rate(&format!("coverage, {name} noise of {scale}"), |random| {
            let mut samples: Vec<f64> = Vec::new();
            while samples.len() < 8 || (samples.len() < 100 && !is_precise(&samples, 0.01)) {
                let sample = 1.0 + scale * noise(random);
                samples.insert(samples.partition_point(|known| *known < sample), sample);
            }
            median_interval(&samples).is_some_and(|interval| (interval.low..=interval.high).contains(&1.0))
        });
        assert!(covered >= 0.93);
    }
}
