"""`exp(−x)` for compiled loops, in either precision. A call to the C library would keep them from being vectorized."""

from collections.abc import Callable
from math import log
from typing import Any

import numpy as np
from numba.extending import overload
from numba.np.numpy_support import as_dtype
from numpy.polynomial import Chebyshev, Polynomial

# The coefficients of 2^f for |f| ≤ ½ that make it exact to rounding, in floats of these many bytes.
TERMS = {4: 6, 8: 13}
LOG2_E = 1 / log(2)


def decay(x: Any) -> Any:
    """For x ≥ 0. What would be below the normal floats is zero."""
    return np.exp(-x)


@overload(decay, jit_options={"fastmath": {"contract"}})
def _decay_in(x: Any) -> Callable[[Any], Any]:
    """`2^(w + f)`, for a whole w that goes straight into the exponent's bits, and a polynomial in f."""
    real = as_dtype(x).type
    info = np.finfo(real)
    integer = np.dtype(f"i{info.dtype.itemsize}").type
    series = tuple(real(coefficient) for coefficient in _power_series(TERMS[info.dtype.itemsize])[::-1])
    underflow = real(-info.minexp / LOG2_E)
    rate = real(-LOG2_E)
    zero = real(0)
    bias = info.maxexp - 1
    mantissa_bits = info.nmant

    def compiled_decay(x: Any) -> Any:
        power = rate * (underflow if x > underflow else x)  # unlike `min`, this lets a NaN through
        whole = np.rint(power)
        fraction = power - whole
        value = zero
        for term in range(len(series)):
            value = value * fraction + series[term]
        scale = integer((np.int32(whole) + bias) << mantissa_bits).view(real)
        return zero if x > underflow else value * scale

    return compiled_decay


def _power_series(terms: int) -> list[float]:
    """Taylor's series of 2^f, with the next few terms folded into these by Chebyshev's economization."""
    taylor = Polynomial(np.cumprod([1, *(log(2) / np.arange(1, terms + 4))]))
    economized = taylor.convert(kind=Chebyshev, domain=[-0.5, 0.5]).truncate(terms).convert(kind=Polynomial)
    return [1.0, *economized.coef[1:]]
