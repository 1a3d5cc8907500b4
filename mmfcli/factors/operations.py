"""Computing with the factors by the name of an operation, and bounding the distance from the matrix's own result."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmfcli.errors import OptionError, option
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.validation import finite_result
from mmfcli.matrices.vectors import ByNode, VectorsLike, real_vectors
from mmfcli.options import OPERATIONS, POWERS, one_of
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.threads import workers


@dataclass(frozen=True)
class Applied(ByNode):
    op: str
    values: Floats = field(repr=False)
    # For a power of F: how far the values can be from the same power of the matrix, relative to their size.
    # It is infinite where the matrix may be singular. With several columns, it is the worst.
    error_bound: float | None = None
    # With `keep` or `soft`: the error of the compressed vectors, and the coefficients that are not zero.
    relative_error: float | None = None
    coefficients: int | None = None

    def by_node(self) -> dict[Any, Any]:
        """Each node's value, or its list of values."""
        return self._by_node(self.values)


def apply(
    factors: Factorization,
    x: VectorsLike,
    op: str | None = None,
    *,
    shift: float = 0.0,
    keep: int | None = None,
    soft: float | None = None,
    threads: int | None = None,
) -> Applied:
    """Compute with the approximation F, and say how far that holds for the matrix itself.

    Args:
        factors: from `factorize` or `load`.
        x: a vector or columns. A dict, pandas data or a `Matrix` with ids is matched to the rows by them.
        op: "multiply" (the default), "solve", "sqrt", "inverse-sqrt", "transform", "inverse-transform", or
            "compress" (the default with `keep` or `soft`).
        shift: use `F + shift · I`.
        keep: keep each vector's largest so many coefficients.
        soft: shrink every coefficient by this much.
        threads: by default all cores.
    """
    op = chosen_operation(op, shift, keep, soft)
    vectors = real_vectors(x, factors.n, factors.nodes).astype(np.float64)
    with workers(threads), np.errstate(over="ignore", invalid="ignore"):
        if keep is not None or soft is not None:
            signal, coefficients, error = factors.compress(vectors, keep=keep, soft=soft)
            values = finite_result(signal if op == "compress" else coefficients)
            count = int(np.count_nonzero(coefficients))
            return Applied(op, values, relative_error=error, coefficients=count, nodes=factors.nodes)
        values = finite_result(_computed(factors, vectors, op, shift))
        bound = _error_bound(factors, POWERS[op], vectors, values, shift) if op in POWERS else None
    return Applied(op, values, error_bound=bound, nodes=factors.nodes)


def chosen_operation(op: str | None, shift: float, keep: int | None, soft: float | None) -> str:
    """Refuses options that do not go with it."""
    thins = keep is not None or soft is not None
    op = op or ("compress" if thins else "multiply")
    one_of("op", op, OPERATIONS)
    if op == "compress" and not thins:
        raise OptionError(f"{option('op', op)} needs {option('keep')} or {option('soft')}")
    if thins and op not in ("compress", "transform"):
        raise OptionError(
            f"{option('keep')} and {option('soft')} go with {option('op', 'compress')} or {option('op', 'transform')}"
        )
    if shift and op not in POWERS:
        raise OptionError(f"{option('shift')} goes with {option('op')} {', '.join(POWERS)}")
    return op


def _computed(factors: Factorization, x: Floats, op: str, shift: float) -> Floats:
    match op:
        case "multiply":
            return factors @ x + shift * x
        case "solve":
            return factors.solve(x, shift)
        case "sqrt":
            return factors.sqrt(x, shift)
        case "inverse-sqrt":
            return factors.inverse_sqrt(x, shift)
        case "transform":
            return factors.transform(x)
    return factors.inverse_transform(x)


def _error_bound(factors: Factorization, power: float, x: Floats, result: Floats, shift: float) -> float:
    error = factors.absolute_error  # no less than the spectral norm of A − F
    lengths = np.hypot.reduce(x.reshape(factors.n, -1), initial=0)
    result_lengths = np.hypot.reduce(result.reshape(factors.n, -1), initial=0)
    if error == 0 or not lengths.any():
        return 0.0
    with np.errstate(divide="ignore"):
        shrinking = float((lengths[lengths > 0] / result_lengths[lengths > 0]).max())
    if power == 1:
        return error * shrinking
    least = factors.spectrum.at(shift).least_size()
    if least <= error:
        return error**0.5 * shrinking if power > 0 else np.inf
    if power == -1:
        return error / (least - error)
    return abs(least**power - (least - error) ** power) * shrinking  # these powers are monotone for matrices
