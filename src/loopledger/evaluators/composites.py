"""Composites: values per iteration that are derived from its scores."""

import ast
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from loopledger.schemas.scores import Composite

Values = Mapping[str, float]
CompositeRow = tuple[str, float | None]

_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def parse_condition(condition: str) -> tuple[frozenset[str], Callable[[Values], bool]]:
    """The metrics that it reads, and its test. Raises ValueError if it is malformed.

    A condition is and, or and not over comparisons of a metric with a number. A name that is no identifier
    goes in quotes.
    """
    metrics = set()

    def test_of(node: ast.expr) -> Callable[[Values], bool]:
        match node:
            case ast.BoolOp(op=joiner, values=operands):
                join, tests = all if isinstance(joiner, ast.And) else any, list(map(test_of, operands))
                return lambda values: join([test(values) for test in tests])
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                test = test_of(operand)
                return lambda values: not test(values)
            case ast.Compare(
                left=ast.Name() | ast.Attribute() | ast.Constant(value=str()) as left,
                ops=[op],
                comparators=[right],
            ):
                metric = str(left.value) if isinstance(left, ast.Constant) else ast.unparse(left)
                compare, number = _COMPARISONS[type(op)], float(ast.literal_eval(right))
                metrics.add(metric)
                return lambda values: compare(values[metric], number)
        raise ValueError

    try:
        test = test_of(ast.parse(condition.strip().replace("\n", " "), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, KeyError):
        example = "a >= 1 and not (b == 0 or c < 2)"
        raise ValueError(f"{condition!r} is not a condition such as `{example}`") from None
    return frozenset(metrics), test


def _formula(composite: Composite) -> tuple[frozenset[str], Callable[[Values], float]]:
    if composite.when:
        return parse_condition(composite.when)
    return frozenset(
        composite.mean
    ), lambda values: sum(map(values.__getitem__, composite.mean)) / len(composite.mean)


class Composites:
    """A definition's composites, ready to be worked out."""

    def __init__(self, composites: Iterable[Composite]) -> None:
        self._formulas = [(composite, *_formula(composite)) for composite in composites]
        self._inputs = frozenset(metric for _, metrics, _ in self._formulas for metric in metrics)
        # Suites have three values, so the same few patterns come again and again.
        self._rows = lru_cache(maxsize=16384)(self._work_out)

    def of(self, kind: str, scores: Mapping[str, float | None]) -> list[CompositeRow]:
        """None where an input is unknown. A composite with no input among `scores` is left out."""
        if self._inputs.isdisjoint(scores):
            return []
        return self._rows(kind, tuple([item for item in scores.items() if item[0] in self._inputs]))

    def _work_out(self, kind: str, scores: tuple[CompositeRow, ...]) -> list[CompositeRow]:
        present = {metric for metric, _ in scores}
        known = {metric: value for metric, value in scores if value is not None}
        return [
            (composite.name, float(formula(known)) if metrics <= known.keys() else None)
            for composite, metrics, formula in self._formulas
            if (not composite.kinds or kind in composite.kinds) and not metrics.isdisjoint(present)
        ]
