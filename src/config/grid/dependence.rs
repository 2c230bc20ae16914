//! Works out what must hold for a point to stay in the grid when its problem changes, for a program that has to decide
//! that without the grid.

use super::Grid;
use super::axis::{Axis, AxisValues};
use crate::config::expr::{Arithmetic, Expr};
use crate::model::Bindings;

impl Grid {
    /// The slots of some parameters, and of the derived values that depend on them.
    pub fn slots_depending_on(&self, params: &[String]) -> Vec<usize> {
        let mut slots: Vec<usize> = (0..self.param_count).filter(|slot| params.contains(&self.names[*slot])).collect();
        for derived in self.derived.iter() {
            if derived.formula.reads.iter().any(|slot| slots.contains(slot)) {
                slots.push(derived.slot);
            }
        }
        slots
    }

    /// Whether these parameters take the same values whatever the others are.
    pub fn is_independent(&self, params: &[String]) -> bool {
        let is_named = |slot: &usize| params.contains(&self.names[*slot]);
        let mut axes = self.axes.iter().filter(|axis| axis.slots.iter().any(is_named));
        axes.all(|axis| axis.len().is_some() && axis.slots.iter().all(is_named))
    }

    /// The conditions under which a point stays in the grid when the parameters `changed` take any other values. Those
    /// are among the parameters `pinned`, which need not be on their axes. No condition reads a derived value that
    /// changes with them. The error says what can't be put as arithmetic.
    pub fn conditions_on(
        &self,
        changed: &[String],
        pinned: &[String],
        facts: &Bindings,
    ) -> Result<Vec<Arithmetic>, String> {
        if self.has_axis_provider() {
            return Err("only the backend knows which settings suit a problem".into());
        }
        let slots = self.slots_depending_on(changed);
        let is_affected = |reads: &[usize]| reads.iter().any(|slot| slots.contains(slot));
        let compile =
            |expression: &Expr| self.inlined(Arithmetic::compile(expression, &self.names, facts)?, &slots, facts);
        let mut conditions = Vec::new();
        for axis in self.axes.iter().filter(|axis| axis.slots.iter().any(|slot| !pinned.contains(&self.names[*slot]))) {
            if is_affected(&axis.slots) || is_affected(&axis.reads()) {
                let condition = membership(axis).as_ref().and_then(compile);
                conditions
                    .push(condition.ok_or_else(|| format!("the values of `{}` depend on the problem", axis.name))?);
            }
        }
        for formula in self.constraints.iter().map(|it| &it.formula).filter(|it| is_affected(&it.reads)) {
            let condition = compile(&formula.expression);
            conditions
                .push(condition.ok_or_else(|| format!("the constraint `{}` is more than arithmetic", formula.name))?);
        }
        Ok(conditions)
    }

    /// The expression with each derived value among `slots` replaced by its formula.
    fn inlined(&self, expression: Arithmetic, slots: &[usize], facts: &Bindings) -> Option<Arithmetic> {
        let inline = |inner| self.inlined(inner, slots, facts);
        match expression {
            Arithmetic::Slot(slot) if slot >= self.param_count && slots.contains(&slot) => {
                let derived = self.derived.iter().find(|derived| derived.slot == slot)?;
                inline(Arithmetic::compile(&derived.formula.expression, &self.names, facts)?)
            }
            Arithmetic::Not(inner) => Some(Arithmetic::Not(Box::new(inline(*inner)?))),
            Arithmetic::Binary(operator, operands) => {
                let [left, right] = *operands;
                Some(Arithmetic::Binary(operator, Box::new([inline(left)?, inline(right)?])))
            }
            leaf => Some(leaf),
        }
    }
}

/// For an axis that one call computes, the condition under which a value that was once on it still is.
fn membership(axis: &Axis) -> Option<Expr> {
    let (AxisValues::Computed(formula), name) = (&axis.values, &axis.name) else { return None };
    let (function, arguments) = formula.expression.text().trim().strip_suffix(')')?.split_once('(')?;
    let condition = match (function.trim(), &Vec::from_iter(arguments.split(','))[..]) {
        ("divisors", [number]) => format!("({number}) >= 1 and ({number}) % {name} == 0"),
        ("powers_of_two", [max]) => format!("{name} <= ({max})"),
        ("powers_of_two", [min, max]) => format!("({min}) <= {name} <= ({max})"),
        ("range", [end]) => format!("{name} < ({end})"),
        ("range", [start, end]) => format!("({start}) <= {name} < ({end})"),
        ("range", [start, end, step]) if step.trim().parse::<u32>().is_ok() => {
            format!("({start}) <= {name} < ({end}) and ({name} - ({start})) % {step} == 0")
        }
        _ => return None,
    };
    // In `range(a) + (b)`, the last bracket isn't the one that closes the call.
    Expr::parse(&format!("[{arguments}]")).and_then(|_| Expr::parse(&condition)).ok()
}
