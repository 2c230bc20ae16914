//! Sorts named formulas by their dependencies.

use super::Expr;
use crate::model::Error;

/// Returns the indices of the formulas in an order in which each comes after those that it reads. If there is a cycle,
/// it returns the index of one formula in the cycle, and the error.
pub fn evaluation_order(formulas: &[(&str, &Expr)]) -> Result<Vec<usize>, (usize, Error)> {
    let dependencies = |index: usize| {
        formulas[index].1.names().filter_map(|name| formulas.iter().position(|(known, _)| *known == name))
    };
    let mut order = Vec::with_capacity(formulas.len());
    let mut placed = vec![false; formulas.len()];
    for start in 0..formulas.len() {
        let mut path = vec![start];
        while let Some(&current) = path.last() {
            let Some(next) = dependencies(current).find(|dependency| !placed[*dependency]) else {
                if !std::mem::replace(&mut placed[current], true) {
                    order.push(current);
                }
                path.pop();
                continue;
            };
            if let Some(first) = path.iter().position(|step| *step == next) {
                let cycle: Vec<&str> = path[first..].iter().chain([&next]).map(|step| formulas[*step].0).collect();
                let error = Error::input(format!("these values form a cycle: {}", cycle.join(" → ")));
                return Err((next, error.help("define one of them without the others")));
            }
            path.push(next);
        }
    }
    Ok(order)
}
