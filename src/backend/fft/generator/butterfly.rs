//! Writes straight-line code for the DFT of one radix.
//!
//! A composite radix is decomposed recursively: by the Good-Thomas prime-factor algorithm if it has coprime factors,
//! and by Cooley-Tukey if it is a prime power. The code works on the C type `value`, which is a SIMD vector on a CPU
//! and a scalar on a GPU.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::plan::Design;
use super::problem::{Direction, FftProblem, Precision};
use super::roots::root;

/// A complex number, as C expressions for its real and imaginary parts.
type ComplexExpr = [String; 2];

struct ButterflyWriter {
    /// Each statement, with the name of the first variable that it declares.
    statements: Vec<(String, String)>,
    /// The same for the loads that no statement has needed yet.
    loads: Vec<(String, String)>,
    direction: Direction,
    precision: Precision,
}

/// Defines a butterfly for each radix that a design uses.
pub fn definitions(problem: &FftProblem, design: &Design) -> String {
    let radices: BTreeSet<u64> = design.legs.iter().flatten().flat_map(|leg| leg.radices.iter().copied()).collect();
    radices.into_iter().map(|radix| definition(radix, problem)).collect()
}

/// Defines `butterflyRADIX(re, im)`, which transforms an array of real parts and one of imaginary parts in place.
fn definition(radix: u64, problem: &FftProblem) -> String {
    let mut writer = ButterflyWriter::new(problem, Vec::new());
    let inputs: Vec<ComplexExpr> = (0..radix).map(|n| writer.bind([format!("re[{n}]"), format!("im[{n}]")])).collect();
    let outputs = writer.transform(&inputs);
    let mut body: String = writer
        .statements
        .iter()
        .map(|(_, statement)| {
            format!(
                "    {statement}
"
            )
        })
        .collect();
    for (k, [re, im]) in outputs.iter().enumerate() {
        let _ = writeln!(body, "    re[{k}] = {re}, im[{k}] = {im};");
    }
    format!(
        "INLINE void butterfly{radix}(value *re, value *im) {{
{body}}}

"
    )
}

/// Writes a statement for the input or output with an index, given the names of the variables for its two parts.
type Access<'a> = &'a dyn Fn(u64, &str, &str) -> String;

/// Writes a butterfly. `load` declares each input just before it is first needed, and `store` follows each output at
/// once, because compilers keep to that order and then spill fewer registers. All loads still precede all stores.
pub fn statements(radix: u64, problem: &FftProblem, load: Access<'_>, store: Access<'_>) -> String {
    let inputs: Vec<ComplexExpr> = (0..radix).map(|n| [format!("xr{n}"), format!("xi{n}")]).collect();
    let loads = inputs.iter().zip(0..).map(|([re, im], n)| (re.clone(), load(n, re, im))).collect();
    let mut writer = ButterflyWriter::new(problem, loads);
    let outputs = writer.transform(&inputs);
    let with_store = |(variable, statement): &(String, String)| {
        let output = outputs.iter().zip(0..).find(|([re, _], _)| re == variable);
        format!(
            "{statement}
{}",
            output
                .map(|([re, im], k)| store(k, re, im)
                    + "
")
                .unwrap_or_default()
        )
    };
    writer.statements.iter().map(with_store).collect()
}

fn negated(part: &str) -> String {
    part.strip_prefix('-').map_or_else(|| format!("-{part}"), String::from)
}

impl ButterflyWriter {
    fn new(problem: &FftProblem, loads: Vec<(String, String)>) -> Self {
        Self { statements: Vec::new(), loads, direction: problem.direction, precision: problem.precision }
    }

    /// Assigns a complex expression to a new pair of variables, and returns their names.
    fn bind(&mut self, [re, im]: ComplexExpr) -> ComplexExpr {
        let names = ["r", "i"].map(|part| format!("{part}{}", self.statements.len() + 1));
        let statement = format!("const value {} = {re}, {} = {im};", names[0], names[1]);
        self.statements.push((names[0].clone(), statement.replace("+ -", "- ").replace("- -", "+ ")));
        names
    }

    /// Loads `x` if it is an input that hasn't been loaded.
    fn load(&mut self, x: &ComplexExpr) {
        self.statements.extend(self.loads.extract_if(.., |(variable, _)| *variable == x[0]));
    }

    fn sum_and_difference(&mut self, a: &ComplexExpr, b: &ComplexExpr) -> [ComplexExpr; 2] {
        [a, b].into_iter().for_each(|x| self.load(x));
        ['+', '-'].map(|sign| self.bind([0, 1].map(|part| format!("{} {sign} {}", a[part], b[part]))))
    }

    /// Multiplies by `root(power, order)`. That takes no multiplication at multiples of 90°, and two at odd ones of
    /// 45°.
    fn twiddle(&mut self, [re, im]: &ComplexExpr, power: usize, order: usize) -> ComplexExpr {
        let [cos, sin] = root(power as u64, order as u64, self.direction);
        let signed = |part: &String, sign: f64| if sign < 0.0 { negated(part) } else { part.clone() };
        let (c, s) = (self.precision.literal(cos), self.precision.literal(sin));
        if sin == 0.0 {
            [signed(re, cos), signed(im, cos)]
        } else if cos == 0.0 {
            [signed(im, -sin), signed(re, sin)]
        } else if (8 * power).is_multiple_of(order) {
            let (a, b) = (signed(im, -sin * cos), signed(re, sin * cos));
            self.bind([format!("{c} * ({re} + {a})"), format!("{c} * ({im} + {b})")])
        } else {
            self.bind([format!("{c} * {re} - {s} * {im}"), format!("{c} * {im} + {s} * {re}")])
        }
    }

    /// Writes the DFT of `x`, and returns its outputs.
    fn transform(&mut self, x: &[ComplexExpr]) -> Vec<ComplexExpr> {
        let n = x.len();
        match (2..n).find(|factor| n.is_multiple_of(*factor)) {
            None if n == 1 => {
                self.load(&x[0]);
                x.to_vec()
            }
            None if n == 2 => self.sum_and_difference(&x[0], &x[1]).into(),
            None => self.odd_prime(x),
            Some(prime) => {
                let power = (1..).map(|times| prime.pow(times)).take_while(|it| n.is_multiple_of(*it)).last();
                match power.filter(|power| *power < n) {
                    Some(power) => self.good_thomas(x, power),
                    None => self.cooley_tukey(x, if n > 4 && prime == 2 { 4 } else { prime }),
                }
            }
        }
    }

    /// The direct DFT. The inputs `j` and `n - j` have the same cosines and opposite sines, so working on their sum and
    /// difference saves multiplications, and gives the outputs `k` and `n - k` together.
    fn odd_prime(&mut self, x: &[ComplexExpr]) -> Vec<ComplexExpr> {
        let n = x.len();
        let pairs: Vec<[ComplexExpr; 2]> = (1..=n / 2).map(|j| self.sum_and_difference(&x[j], &x[n - j])).collect();
        self.load(&x[0]);
        let total =
            |part: usize| pairs.iter().fold(x[0][part].clone(), |sum, pair| format!("{sum} + {}", pair[0][part]));
        let mut y = vec![self.bind([total(0), total(1)]); n];
        for k in 1..=n / 2 {
            let weighted = |side: usize, part: usize| {
                let weight = |j: usize| self.precision.literal(root((j * k) as u64, n as u64, self.direction)[side]);
                let terms = pairs.iter().zip(1..).map(|(pair, j)| format!("{} * {}", weight(j), pair[side][part]));
                terms.collect::<Vec<_>>().join(" + ")
            };
            let even = [0, 1].map(|part| format!("{} + {}", x[0][part], weighted(0, part)));
            let odd = [weighted(1, 0), weighted(1, 1)];
            let (even, [odd_re, odd_im]) = (self.bind(even), self.bind(odd));
            [y[k], y[n - k]] = self.sum_and_difference(&even, &[negated(&odd_im), odd_re]);
        }
        y
    }

    /// The prime-factor algorithm for `first × second` coprime points. Its index map avoids twiddle factors.
    fn good_thomas(&mut self, x: &[ComplexExpr], first: usize) -> Vec<ComplexExpr> {
        let (n, second) = (x.len(), x.len() / first);
        let column = |b: usize| (0..first).map(|a| x[(a * second + b * first) % n].clone()).collect::<Vec<_>>();
        let columns: Vec<Vec<ComplexExpr>> = (0..second).map(|b| self.transform(&column(b))).collect();
        let row = |a: usize| columns.iter().map(|column| column[a].clone()).collect::<Vec<_>>();
        let rows: Vec<Vec<ComplexExpr>> = (0..first).map(|a| self.transform(&row(a))).collect();
        (0..n).map(|k| rows[k % first][k % second].clone()).collect()
    }

    /// One Cooley-Tukey step for `first × second` points: DFTs of the columns, twiddle factors, then DFTs of the rows.
    fn cooley_tukey(&mut self, x: &[ComplexExpr], first: usize) -> Vec<ComplexExpr> {
        let (n, second) = (x.len(), x.len() / first);
        let column = |b: usize| x[b..].iter().step_by(second).cloned().collect::<Vec<_>>();
        let columns: Vec<Vec<ComplexExpr>> = (0..second).map(|b| self.transform(&column(b))).collect();
        let mut rows = Vec::new();
        for a in 0..first {
            let row: Vec<ComplexExpr> =
                columns.iter().zip(0..).map(|(column, b)| self.twiddle(&column[a], a * b, n)).collect();
            rows.push(self.transform(&row));
        }
        (0..n).map(|k| rows[k % first][k / first].clone()).collect()
    }
}
