"""Elementary functions on vectors, accurate to a few float32 roundings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cellward.detector.engine.jit.values import FLOAT, INT, Value

# A minimax fit of tanh(x) = x P(x²) / Q(x²) on [-8, 8], with relative error 1.5e-7. Beyond that
# range tanh is within 2.3e-7 of ±1.
TANH_RANGE = 8.0
TANH_ABOVE = (9.9999985427e-01, 1.2925647201e-01, 2.9510067749e-03, 1.1428237719e-05)
TANH_BELOW = (1.0, 4.6258862760e-01, 2.3815484777e-02, 2.3866675377e-04, 2.4591511274e-07)

MANTISSA_BITS = 23
SQRT_HALF_BITS = 0x3F3504F3


class Ratio(NamedTuple):
    """A quotient not yet divided. Division is slow, and a product of ratios needs only one."""

    above: Value
    below: Value

    def times(self, other: "Ratio") -> Value:
        return (self.above * other.above) / (self.below * other.below)

    def value(self) -> Value:
        return self.above / self.below


def tanh(x: Value) -> Ratio:
    x, above, below = _tanh_terms(x, 1)
    return Ratio(x * above, below)


def sigmoid(x: Value) -> Ratio:
    """(1 + tanh(x / 2)) / 2."""
    x, above, below = _tanh_terms(x, 2)
    return Ratio(x.times_plus(above, below), below + below)


def _tanh_terms(x: Value, stretch: float) -> tuple[Value, Value, Value]:
    """The clamped x, P and Q such that tanh(x / stretch) = x P / Q."""
    x = x.at_most(stretch * TANH_RANGE).at_least(-stretch * TANH_RANGE)
    above = [term / stretch ** (2 * power + 1) for power, term in enumerate(TANH_ABOVE)]
    below = [term / stretch ** (2 * power) for power, term in enumerate(TANH_BELOW)]
    # With a leading coefficient of 1, Q takes one multiplication less.
    square = x * x
    top, bottom = (
        polynomial(square, [term / below[-1] for term in terms]) for terms in (above, below)
    )
    return x, top, bottom


def tanh_slope(value: Value) -> Value:
    """From the value of tanh, not from its argument."""
    return (-value).times_plus(value, 1)


def log(x: Value) -> Value:
    """For x ≥ 1. With x = 2ⁿ m and m near 1, it is n log 2 + 2 atanh((m - 1) / (m + 1))."""
    bits = x.bits_as(INT)
    exponent = (bits - SQRT_HALF_BITS) >> MANTISSA_BITS
    near_one = (bits - (exponent << MANTISSA_BITS)).bits_as(FLOAT)
    ratio = (near_one - 1) / (near_one + 1)
    series = ratio * polynomial(ratio * ratio, [2 / power for power in (1, 3, 5, 7)])
    return exponent.to(FLOAT).times_plus(math.log(2), series).where(x < math.inf, x)


def exp(x: Value) -> Value:
    """With x held within ±80, as 2ⁿ eʳ with a small r."""
    x = x.at_least(-80).at_most(80)
    # Adding 1.5 × 2²³ rounds to a whole number, and leaves it in the lowest bits.
    shifted = x.times_plus(1 / math.log(2), 1.5 * 2**MANTISSA_BITS)
    rest = (shifted - 1.5 * 2**MANTISSA_BITS).times_plus(-math.log(2), x)
    power = ((shifted.bits_as(INT) + 127) << MANTISSA_BITS).bits_as(FLOAT)
    return polynomial(rest, [1 / math.factorial(term) for term in range(7)]) * power


def softplus(x: Value) -> Value:
    """log(1 + eˣ)."""
    return x.at_least(0) + log(exp(-abs(x)) + 1)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    *lower, second, leading = coefficients
    total = x + second if leading == 1 else x.times_plus(leading, second)
    for coefficient in reversed(lower):
        total = total.times_plus(x, coefficient)
    return total
