//! Seeded simulations which check that the statistics keep their error rates. `--nocapture` prints the rates.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{SignificanceTest, Verdict, VerdictRule, is_precise, median_interval};

const SIMULATIONS: u32 = 10_000;

fn normal(rng: &mut Pcg64) -> f64 {
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * rng.random::<f64>()).cos()
}

/// Prints and returns the fraction of simulations in which an event happens.
fn rate(label: &str, mut happens: impl FnMut(&mut Pcg64) -> bool) -> f64 {
    let mut rng = Pcg64::seed_from_u64(1);
    let rate = (0..SIMULATIONS).filter(|_| happens(&mut rng)).count() as f64 / f64::from(SIMULATIONS);
    println!("{label}: {:.2}% of {SIMULATIONS}", rate * 100.0);
    rate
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
    for test in [SignificanceTest::MannWhitney, SignificanceTest::Sequential] {
        let found = rate(&format!("{test:?} finds 5% in 20 samples"), |rng| {
            let mut side = |centre: f64| -> Vec<f64> { (0..20).map(|_| centre * (1.0 + 0.02 * normal(rng))).collect() };
            let (old, new) = (side(1.0), side(1.05));
            // With 49 unchanged points, the changed one must pass the strictest bound of Holm's correction.
            let pairs = [(&old[..], &new[..])].into_iter().chain(std::iter::repeat_n((&[1.0][..], &[1.0][..]), 49));
            rule(test).compare(pairs)[0].verdict == Verdict::Worse
        });
        assert!(found >= if test == SignificanceTest::MannWhitney { 0.95 } else { 0.75 });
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
            median_interval(&samples).is_some_and(|interval| (interval.low..=interval.high).contains(&1.0))
        });
        assert!(covered >= 0.93);
    }
}
