//! Compares a new run with a published one, and decides whether its figures and claims are reproduced.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use indexmap::IndexMap;

use super::allowance::MachineAllowance;
use super::conditions::Reason;
use super::figure::{Figure, FigureVerdict};
use super::hardware::Hardware;
use super::manifest::FileStorage;
use super::privacy::{UserIdentity, mapped};
use super::rerun::Rerun;
use crate::model::{Bindings, InputFile, InvocationStart, Key, Machine, Tolerance};
use crate::results::run::{Claim, Evidence, Run};

/// The host facts that `--set` may override, each with its label among the differences.
const FACT_LABELS: [(&str, &str); 3] = [("cpu", "processor"), ("cores", "number of cores"), ("name", "host")];

/// The name of a fact about the machine or the tools, its published value, and its present value.
type Difference = (String, String, String);

/// How a new run compares with the published one.
pub struct Reproduction {
    pub figures: Vec<Figure>,
    /// Each claim as evaluated on the new run, and on the published run if that has it. Each limit is a claim too.
    pub claims: Vec<(Claim, Option<Claim>)>,
    pub differences: Vec<Difference>,
    /// Whether the figures count towards the conclusion. On other hardware, only the claims do.
    is_similar_hardware: bool,
    /// Why claims that would be false are inconclusive.
    claim_reasons: Vec<Reason>,
    /// How the machine's speed compares with the published one, as a sentence.
    speed: Option<String>,
    tolerance: Tolerance,
    is_finished: bool,
}

impl Rerun<'_> {
    /// How the machine and the tools of `start` differ from the published ones. `machines` are those of the run's
    /// other jobs. `overrides` holds the facts that `--set host.…` gives in place of the real ones.
    pub fn differences(
        &self,
        start: &InvocationStart,
        machines: &[Machine],
        overrides: &Bindings,
        identity: &UserIdentity,
    ) -> Vec<Difference> {
        let (mut published, mut present) = (self.run.start().environment(), start.environment());
        let overridden = |(fact, label): (&str, &str)| Some((label.to_owned(), overrides.get(fact)?.to_string()));
        present.extend(FACT_LABELS.into_iter().filter_map(overridden));
        published.insert("number of nodes".into(), self.hardware().nodes.to_string());
        present.insert("number of nodes".into(), Hardware::of(start, machines, overrides).nodes.to_string());
        let difference = |(name, value): (String, String)| {
            let (name, value) = (identity.hide(&name), identity.hide(&value));
            let before = published.get(&name).map_or("none", String::as_str);
            (before != value).then(|| (name, before.into(), value))
        };
        present.into_iter().filter_map(difference).collect()
    }

    fn hardware(&self) -> Hardware {
        Hardware::of(self.run.start(), &self.published.manifest.machines, &Bindings::new())
    }

    /// Compares the run `new` with the published one. `overrides` is as for [`Self::differences`].
    pub fn compare(&self, new: &Run, overrides: &Bindings, identity: &UserIdentity) -> Reproduction {
        let (old, mut differences) = (self.run, self.differences(new.start(), new.machines(), overrides, identity));
        // A file outside the project, such as an installed program, is matched by its file name.
        for entry in self.published.manifest.files.iter().filter(|entry| entry.kept == FileStorage::Outside) {
            let has_same_name = |input: &&InputFile| {
                Path::new(&input.path).is_absolute()
                    && Path::new(&input.path).file_name() == Path::new(&entry.path).file_name()
            };
            let Some(InputFile { path, hash: Some(hash), .. }) = new.files().find(has_same_name) else { continue };
            let before = format!("{} ({:.8})", entry.path, entry.blake3);
            let after = format!("{} ({:.8})", identity.mark(path), hash.to_string());
            differences.extend((before != after).then(|| ("a program or input".into(), before, after)));
        }

        let point_id = |run: &Run, point: usize, map: &dyn Fn(&str) -> String| {
            let values = run.points()[point].point.iter().map(|value| mapped(value, map));
            Key::of(&run.layout().params.iter().zip(values).collect::<BTreeMap<_, _>>())
        };
        let new_points: HashMap<Key, usize> =
            (0..new.points().len()).map(|point| (point_id(new, point, &str::to_owned), point)).collect();
        let counterpart = |point: usize| new_points.get(&point_id(old, point, &|text| identity.unmark(text))).copied();
        let selected: Vec<_> = self.selected_points().into_iter().map(|point| (point, counterpart(point))).collect();
        let allowance = MachineAllowance::new(
            (old, self.hardware()),
            (new, Hardware::of(new.start(), new.machines(), overrides)),
            selected.iter().filter_map(|(point, new_point)| Some(((*new_point)?, *point))).collect(),
        );
        let declared = &old.start().experiment["metrics"];
        let is_compared = |metric: &usize| {
            *metric == old.primary_metric() || declared[&old.metrics()[*metric].name].get("better").is_some()
        };
        let mut figures = Vec::new();
        for (point, new_point) in selected {
            let metrics = (0..old.metrics().len()).filter(is_compared);
            figures.extend(
                metrics.filter_map(|metric| Figure::compare((old, point), (new, new_point), metric, &allowance)),
            );
        }

        // To publish a winner or a front is to claim that it meets the limits.
        let winners: Vec<_> = old.problems().iter().flat_map(|problem| &problem.front).map(|it| Some(*it)).collect();
        let new_winners: Vec<_> = winners.iter().map(|point| point.and_then(counterpart)).collect();
        let claims_of = |run: &Run, winners: &[Option<usize>]| {
            [Claim::all(run), Claim::of_limits(run, winners, &|_, _, known| known)].concat()
        };
        let (published_claims, mut claims, mut claim_reasons) = (claims_of(old, &winners), Vec::new(), Vec::new());
        for (mut claim, reason) in claims_of(new, &new_winners).into_iter().zip(allowance.on_claims(&new_winners)) {
            let published = published_claims.iter().find(|known| known.name == claim.name).cloned();
            // A publication has only its own suite, so the new run can't tell that the claim is about another.
            if published.is_none() && claim.holds.is_none() && old.layout().optional_claims.contains(&claim.name) {
                continue;
            }
            if let Some(reason) = reason.filter(|_| is_refuted(&claim, published.as_ref())) {
                claim.holds = None;
                claim.evidence.push(Evidence::Remark(format!("not refuted: {}", reason.name())));
                claim_reasons.push(reason);
            }
            claims.push((claim, published));
        }
        Reproduction {
            figures,
            claims,
            is_similar_hardware: allowance.is_like_hardware(),
            claim_reasons,
            speed: describe_speed(&allowance),
            differences,
            tolerance: new.layout().reference.tolerance,
            is_finished: new.is_finished(),
        }
    }
}

/// A claim that was published as false isn't refuted by being false again.
fn is_refuted(claim: &Claim, published: Option<&Claim>) -> bool {
    claim.holds == Some(false) && published.is_none_or(|published| published.holds != Some(false))
}

fn describe_speed(allowance: &MachineAllowance<'_>) -> Option<String> {
    if !allowance.published_conditions.has_probe() {
        return Some(
            "The published run has no probe of its machine's speed, so a change in that can't be allowed for; publish \
             it again to add one."
                .into(),
        );
    }
    let ratios = allowance.conditions.probe_ratios(&allowance.published_conditions)?;
    let [compute, memory, _, all_cores] = ratios.map(|ratio| (ratio.low * ratio.high).sqrt());
    Some(format!(
        "The probe took {compute:.2}× its published time for arithmetic, {memory:.2}× for memory and {all_cores:.2}× \
         on all cores."
    ))
}

impl Reproduction {
    fn count(&self, verdict: FigureVerdict) -> usize {
        self.figures.iter().filter(|figure| figure.verdict == verdict).count()
    }

    /// Whether the published run is not reproduced, in which case `reproduce` exits with 1.
    pub fn is_negative(&self) -> bool {
        self.claims.iter().any(|(new, old)| is_refuted(new, old.as_ref()))
            || !self.is_finished
            || self.count(FigureVerdict::Failed) > 0
            || (!self.figures.is_empty() && self.count(FigureVerdict::Missing) == self.figures.len())
            || (self.is_similar_hardware && self.count(FigureVerdict::Differs) > 0)
    }

    /// Whether the evidence is conclusive. No claim may have become inconclusive. On similar hardware, every figure
    /// must be reproduced too. On other hardware, at least one claim must be decided.
    pub fn is_conclusive(&self) -> bool {
        let is_decided = |claim: &Claim| claim.holds.is_some();
        let has_evidence = if self.is_similar_hardware {
            self.count(FigureVerdict::Reproduced) == self.figures.len()
        } else {
            self.claims.iter().any(|(new, _)| is_decided(new))
        };
        has_evidence && !self.claims.iter().any(|(new, old)| !is_decided(new) && old.as_ref().is_none_or(is_decided))
    }

    /// The conclusion as one sentence, and the sentences that support it.
    pub fn conclusion(&self) -> (&'static str, Vec<String>) {
        let all_hold = self.claims.iter().all(|(claim, _)| claim.holds == Some(true));
        let headline = match (self.is_conclusive(), self.is_similar_hardware) {
            _ if self.is_negative() => "Not reproduced.",
            (true, true) => "Reproduced.",
            (false, true) => "Nothing is refuted, but not all could be confirmed.",
            (true, false) if all_hold => "Claims hold; figures are not comparable.",
            (false, false) if self.claims.is_empty() => "There are no claims, and figures are not comparable.",
            (_, false) => "No claim is refuted; figures are not comparable.",
        };
        let basis = if self.is_similar_hardware {
            format!("The hardware is alike, so figures are held to {}.", self.tolerance)
        } else {
            "The hardware differs, so the claims decide.".into()
        };
        let figures = count_verdicts(self.figures.iter().map(|figure| figure.verdict.name()));
        let claims = count_verdicts(self.claims.iter().map(|(claim, _)| claim.verdict()));
        let counts = [format!("Figures: {figures}."), format!("Claims: {claims}.")];
        (headline, [basis].into_iter().chain(self.speed.clone()).chain(counts).chain(self.explanations()).collect())
    }

    /// A sentence for each reason why figures or claims are inconclusive, with what to do about it.
    fn explanations(&self) -> impl Iterator<Item = String> {
        let figure_reasons = || self.figures.iter().filter_map(|figure| figure.reason);
        let reasons: BTreeSet<Reason> = figure_reasons().chain(self.claim_reasons.iter().copied()).collect();
        reasons.into_iter().map(move |reason| {
            let figures = figure_reasons().filter(|it| *it == reason).count();
            let claims = self.claim_reasons.iter().filter(|it| **it == reason).count();
            let counted = [(figures, "figure"), (claims, "claim")].into_iter().filter(|(count, _)| *count > 0);
            let subjects: Vec<_> =
                counted.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" })).collect();
            let verb = if figures + claims == 1 { "is" } else { "are" };
            format!("{} {verb} inconclusive because {}.", subjects.join(" and "), reason.explanation())
        })
    }
}

/// Says how often each verdict occurs, as in `13 reproduced, 3 inconclusive`.
fn count_verdicts(verdicts: impl Iterator<Item = &'static str>) -> String {
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    verdicts.for_each(|verdict| *counts.entry(verdict).or_default() += 1);
    let counts: Vec<String> = counts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}
