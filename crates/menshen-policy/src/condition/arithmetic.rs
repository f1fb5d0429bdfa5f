//! Sums of money. CEL refuses `10 + 0.5`, but JSON and databases write the same kind of amount both ways, and in
//! binary `19.99 - 9.99` is less than 10. So `+`, `-` and `*` mix whole numbers with decimals, and round as decimals.

use cel::common::ast::{Expr, operators};
use cel::common::types::{CelDouble, CelInt, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

const OPERATORS: [(&str, &str); 3] =
    [(operators::ADD, "@add"), (operators::SUBSTRACT, "@subtract"), (operators::MULTIPLY, "@multiply")];
/// A double holds this many decimal digits exactly.
const DIGITS: i32 = 15;

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    OPERATORS.into_iter().try_for_each(|(operator, name)| {
        env.add_overload_with(name, name, vec![DYN_TYPE, DYN_TYPE], move |operands| {
            match operands.as_slice() {
                [left, right] => apply(operator, &**left, &**right).map(CowVal::Owned),
                _ => Err(ExecutionError::function_error(name, "takes two values")),
            }
        })
    })
}

pub(super) fn mixing_numbers(mut expression: IdedExpr) -> IdedExpr {
    redirect(&mut expression);
    expression
}

fn redirect(expression: &mut IdedExpr) {
    match &mut expression.expr {
        Expr::Call(call) => {
            // The macros `map` and `filter` add to a list, which the library does in place.
            let adds_list = call.args.iter().any(|operand| matches!(operand.expr, Expr::List(_)));
            if let Some((_, name)) =
                OPERATORS.iter().find(|(operator, _)| *operator == call.func_name && !adds_list)
            {
                call.func_name = (*name).to_owned();
            }
            call.target.iter_mut().map(|target| &mut **target).chain(&mut call.args).for_each(redirect);
        }
        Expr::Comprehension(each) => {
            [&mut each.iter_range, &mut each.loop_step].into_iter().for_each(redirect)
        }
        Expr::List(list) => list.elements.iter_mut().for_each(redirect),
        Expr::Select(select) => redirect(&mut select.operand),
        _ => {}
    }
}

fn apply<'v>(
    operator: &str,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> Result<Box<dyn Val + 'v>, ExecutionError> {
    let decimal = |value: &dyn Val| value.downcast_ref::<CelDouble>().map(|number| *number.inner());
    let number = |value| decimal(value).or_else(|| Some(*value.downcast_ref::<CelInt>()?.inner() as f64));
    if let (Some(_), Some(a), Some(b)) = (decimal(left).or(decimal(right)), number(left), number(right)) {
        let (result, size) = match operator {
            operators::ADD => (a + b, a.abs().max(b.abs())),
            operators::SUBSTRACT => (a - b, a.abs().max(b.abs())),
            _ => (a * b, (a * b).abs()),
        };
        let scale =
            10_f64.powi(DIGITS - 1 - size.log10().floor().clamp(-200.0, f64::from(DIGITS - 1)) as i32);
        return Ok(Box::new(CelDouble::from((result * scale).round() / scale)));
    }
    let result = match operator {
        operators::ADD => left.as_adder().map(|left| left.add(right)),
        operators::SUBSTRACT => left.as_subtractor().map(|left| left.sub(right)),
        _ => left.as_multiplier().map(|left| left.mul(right)),
    };
    Ok(result.ok_or_else(|| ExecutionError::function_error(operator, "wrong type"))??.into_owned())
}
