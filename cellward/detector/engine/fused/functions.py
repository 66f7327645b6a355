"""Elementary functions on vectors, accurate to a few float32 roundings."""

from collections.abc import Sequence
from typing import NamedTuple

from cellward.detector.engine.jit.values import Value

# A minimax fit of tanh(x) = x P(x²) / Q(x²) on [-8, 8], with relative error 1.5e-7. Beyond that
# range tanh is within 2.3e-7 of ±1.
TANH_RANGE = 8.0
TANH_ABOVE = (9.9999985427e-01, 1.2925647201e-01, 2.9510067749e-03, 1.1428237719e-05)
TANH_BELOW = (1.0, 4.6258862760e-01, 2.3815484777e-02, 2.3866675377e-04, 2.4591511274e-07)


class Ratio(NamedTuple):
    """A quotient not yet divided. Division is slow, and a product of ratios needs only one."""

    above: Value
    below: Value

    def times(self, other: "Ratio") -> Value:
        return (self.above * other.above) / (self.below * other.below)

    def value(self) -> Value:
        return self.above / self.below


def tanh(x: Value) -> Ratio:
    x = x.at_most(TANH_RANGE).at_least(-TANH_RANGE)
    square = x * x
    return Ratio(x * polynomial(square, TANH_ABOVE), polynomial(square, TANH_BELOW))


def sigmoid(x: Value) -> Ratio:
    """(1 + tanh(x / 2)) / 2, with the halves folded into the coefficients."""
    x = x.at_most(2 * TANH_RANGE).at_least(-2 * TANH_RANGE)
    square = x * x
    above = polynomial(square, [term / 2 / 4**power for power, term in enumerate(TANH_ABOVE)])
    below = polynomial(square, [term / 4**power for power, term in enumerate(TANH_BELOW)])
    return Ratio(x.times_plus(above, below), below + below)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total
