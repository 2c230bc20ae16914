use super::Expr;
use crate::model::Error;

/// An order for named formulas in which each follows those that it reads. A cycle gives the index
/// of one formula in it, and the error.
pub fn evaluation_order(formulas: &[(&str, &Expr)]) -> Result<Vec<usize>, (usize, Error)> {
    let reads = |index: usize| {
        formulas[index].1.names().filter_map(|name| formulas.iter().position(|(known, _)| *known == name))
    };
    let mut order = Vec::with_capacity(formulas.len());
    let mut placed = vec![false; formulas.len()];
    for start in 0..formulas.len() {
        let mut path = vec![start];
        while let Some(&current) = path.last() {
            let Some(next) = reads(current).find(|read| !placed[*read]) else {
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
