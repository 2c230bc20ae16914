//! Straight-line code for one small transform. It works on the type `value`, which is a vector on a
//! CPU and one number on a GPU.

use std::fmt::Write;

use super::problem::{Direction, Precision, Problem};
use super::roots::root;

/// The real and the imaginary part, as expressions.
type Complex = [String; 2];

struct Writer {
    body: String,
    named: usize,
    direction: Direction,
    precision: Precision,
}

/// `butterflyRADIX(re, im)`, which transforms two arrays in place.
pub fn function(radix: u64, problem: &Problem) -> String {
    let mut writer =
        Writer { body: String::new(), named: 0, direction: problem.direction, precision: problem.precision };
    let inputs: Vec<Complex> = (0..radix).map(|n| writer.name([format!("re[{n}]"), format!("im[{n}]")])).collect();
    for (k, [re, im]) in writer.transform(&inputs).iter().enumerate() {
        let _ = writeln!(writer.body, "    re[{k}] = {re}, im[{k}] = {im};");
    }
    format!("INLINE void butterfly{radix}(value *re, value *im) {{\n{}}}\n\n", writer.body)
}

fn negated(part: &str) -> String {
    part.strip_prefix('-').map_or_else(|| format!("-{part}"), String::from)
}

impl Writer {
    fn name(&mut self, [re, im]: Complex) -> Complex {
        self.named += 1;
        let names = [format!("r{}", self.named), format!("i{}", self.named)];
        let line = format!("    const value {} = {re}, {} = {im};\n", names[0], names[1]);
        self.body += &line.replace("+ -", "- ").replace("- -", "+ ");
        names
    }

    fn sum_and_difference(&mut self, a: &Complex, b: &Complex) -> [Complex; 2] {
        ['+', '-'].map(|sign| self.name([0, 1].map(|part| format!("{} {sign} {}", a[part], b[part]))))
    }

    /// `x` times the root of unity of an order, raised to a power.
    fn rotate(&mut self, [re, im]: &Complex, power: usize, order: usize) -> Complex {
        let [cos, sin] = root(power as u64, order as u64, self.direction);
        let signed = |part: &String, sign: f64| if sign < 0.0 { negated(part) } else { part.clone() };
        let (c, s) = (self.precision.literal(cos), self.precision.literal(sin));
        if sin == 0.0 {
            [signed(re, cos), signed(im, cos)]
        } else if cos == 0.0 {
            [signed(im, -sin), signed(re, sin)]
        } else if (8 * power).is_multiple_of(order) {
            let (a, b) = (signed(im, -sin * cos), signed(re, sin * cos));
            self.name([format!("{c} * ({re} + {a})"), format!("{c} * ({im} + {b})")])
        } else {
            self.name([format!("{c} * {re} - {s} * {im}"), format!("{c} * {im} + {s} * {re}")])
        }
    }

    fn transform(&mut self, x: &[Complex]) -> Vec<Complex> {
        let n = x.len();
        match (2..n).find(|factor| n.is_multiple_of(*factor)) {
            None if n == 1 => x.to_vec(),
            None if n == 2 => self.sum_and_difference(&x[0], &x[1]).into(),
            None => self.odd_prime(x),
            Some(prime) => {
                let power = (1..).map(|times| prime.pow(times)).take_while(|it| n.is_multiple_of(*it)).last();
                match power.filter(|power| *power < n) {
                    Some(power) => self.coprime(x, power),
                    None => self.cooley_tukey(x, if n > 4 && prime == 2 { 4 } else { prime }),
                }
            }
        }
    }

    /// Inputs that mirror each other share their cosines and sines, which halves the products.
    fn odd_prime(&mut self, x: &[Complex]) -> Vec<Complex> {
        let n = x.len();
        let pairs: Vec<[Complex; 2]> = (1..=n / 2).map(|j| self.sum_and_difference(&x[j], &x[n - j])).collect();
        let total =
            |part: usize| pairs.iter().fold(x[0][part].clone(), |sum, pair| format!("{sum} + {}", pair[0][part]));
        let mut y = vec![self.name([total(0), total(1)]); n];
        for k in 1..=n / 2 {
            let weighted = |side: usize, part: usize| {
                let weight = |j: usize| self.precision.literal(root((j * k) as u64, n as u64, self.direction)[side]);
                let terms = pairs.iter().zip(1..).map(|(pair, j)| format!("{} * {}", weight(j), pair[side][part]));
                terms.collect::<Vec<_>>().join(" + ")
            };
            let even = [0, 1].map(|part| format!("{} + {}", x[0][part], weighted(0, part)));
            let odd = [weighted(1, 0), weighted(1, 1)];
            let (even, [odd_re, odd_im]) = (self.name(even), self.name(odd));
            [y[k], y[n - k]] = self.sum_and_difference(&even, &[negated(&odd_im), odd_re]);
        }
        y
    }

    /// Good and Thomas's index map, which needs no twiddle factors between coprime lengths.
    fn coprime(&mut self, x: &[Complex], first: usize) -> Vec<Complex> {
        let (n, second) = (x.len(), x.len() / first);
        let column = |b: usize| (0..first).map(|a| x[(a * second + b * first) % n].clone()).collect::<Vec<_>>();
        let columns: Vec<Vec<Complex>> = (0..second).map(|b| self.transform(&column(b))).collect();
        let row = |a: usize| columns.iter().map(|column| column[a].clone()).collect::<Vec<_>>();
        let rows: Vec<Vec<Complex>> = (0..first).map(|a| self.transform(&row(a))).collect();
        (0..n).map(|k| rows[k % first][k % second].clone()).collect()
    }

    fn cooley_tukey(&mut self, x: &[Complex], first: usize) -> Vec<Complex> {
        let (n, second) = (x.len(), x.len() / first);
        let column = |b: usize| x[b..].iter().step_by(second).cloned().collect::<Vec<_>>();
        let columns: Vec<Vec<Complex>> = (0..second).map(|b| self.transform(&column(b))).collect();
        let mut rows = Vec::new();
        for a in 0..first {
            let row: Vec<Complex> =
                columns.iter().zip(0..).map(|(column, b)| self.rotate(&column[a], a * b, n)).collect();
            rows.push(self.transform(&row));
        }
        (0..n).map(|k| rows[k % first][k / first].clone()).collect()
    }
}
