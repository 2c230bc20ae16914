//! A Cholesky factorisation that grows one row at a time, and the vector operations that it needs.

/// The lower triangle `L` of a positive definite matrix `L Lᵀ`.
#[derive(Default)]
pub struct Cholesky {
    rows: Vec<Vec<f64>>,
}

/// Keeps the factor finite when rounding makes a row linearly dependent on the others.
const MIN_PIVOT: f64 = 1e-6;

impl Cholesky {
    /// Adds a row and column to the matrix, given its entries before the diagonal and on it.
    pub fn push(&mut self, mut row: Vec<f64>, diagonal: f64) {
        self.forward(&mut row);
        row.push((diagonal - dot(&row, &row)).max(MIN_PIVOT).sqrt());
        self.rows.push(row);
    }

    /// Solves `L x = values` in place.
    fn forward(&self, values: &mut [f64]) {
        for index in 0..self.rows.len() {
            self.forward_step(values, index);
        }
    }

    /// Solves for one entry of `L x = values` in place, once those before it are solved.
    pub fn forward_step(&self, values: &mut [f64], index: usize) -> f64 {
        let row = &self.rows[index];
        values[index] = (values[index] - dot(&row[..index], &values[..index])) / row[index];
        values[index]
    }

    /// Solves `L Lᵀ x = values`.
    pub fn solve(&self, values: &[f64]) -> Vec<f64> {
        let mut values = values.to_vec();
        self.forward(&mut values);
        for (index, row) in self.rows.iter().enumerate().rev() {
            values[index] /= row[index];
            let solved = values[index];
            add_scaled(&mut values[..index], -solved, row);
        }
        values
    }

    pub fn log_determinant(&self) -> f64 {
        2.0 * self.rows.iter().enumerate().map(|(index, row)| row[index].ln()).sum::<f64>()
    }

    /// The lower triangle of the matrix's inverse.
    pub fn inverse(&self) -> Vec<Vec<f64>> {
        let size = self.rows.len();
        let columns: Vec<Vec<f64>> = (0..size).map(|column| self.inverse_factor_column(column)).collect();
        (0..size)
            .map(|row| (0..=row).map(|column| dot(&columns[row], &columns[column][row - column..])).collect())
            .collect()
    }

    /// A column of `L⁻¹`, from the diagonal down.
    fn inverse_factor_column(&self, column: usize) -> Vec<f64> {
        let mut entries = Vec::with_capacity(self.rows.len() - column);
        for (index, row) in self.rows.iter().enumerate().skip(column) {
            entries.push((f64::from(index == column) - dot(&row[column..index], &entries)) / row[index]);
        }
        entries
    }
}

/// The dot product. It keeps 8 separate sums, which lets the compiler vectorise it without changing the result.
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    let length = left.len().min(right.len());
    let (left, left_rest) = left[..length].as_chunks::<8>();
    let (right, right_rest) = right[..length].as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..8 {
            lanes[lane] += left[lane] * right[lane];
        }
    }
    lanes.iter().sum::<f64>() + left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum::<f64>()
}

/// Adds `scale` times each value to the corresponding sum.
pub fn add_scaled(sums: &mut [f64], scale: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solving_and_inverting_undo_the_matrix() {
        let entry = |row: usize, column: usize| 0.8_f64.powi(row.abs_diff(column) as i32) + 0.5;
        let mut factor = Cholesky::default();
        for row in 0..19 {
            factor.push((0..row).map(|column| entry(row, column)).collect(), entry(row, row));
        }
        let inverse = factor.inverse();
        for column in 0..19 {
            let values: Vec<f64> = (0..19).map(|row| entry(row, column)).collect();
            for (row, solved) in factor.solve(&values).into_iter().enumerate() {
                let product: f64 = (0..19).map(|k| inverse[row.max(k)][row.min(k)] * values[k]).sum();
                assert!((solved - f64::from(row == column)).abs() < 1e-9);
                assert!((product - solved).abs() < 1e-9);
            }
        }
    }
}
