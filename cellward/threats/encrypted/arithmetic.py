"""Sums, products and polynomials of ciphertexts. Each slot of a ciphertext holds one row."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.polynomial import chebyshev

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.threats.encrypted.keys import STRIDE, PublicKeys, strides
from cellward.threats.encrypted.scheme import Ciphertext, seal


class Arithmetic:
    """A product stays raw, with three parts and its scale squared, until it is mixed or settled.

    So a sum of products pays for one key switch, the dearest operation, and not for one each.
    """

    def __init__(self, keys: PublicKeys) -> None:
        self._keys, self._scheme = keys, keys.scheme
        self._evaluator = seal.Evaluator(keys.scheme.context)

    def mix(
        self, terms: Sequence[Ciphertext], weights: Iterable[float], bias: float, level: int
    ) -> Ciphertext:
        """Σ weight × term + bias, at a `level` below that of the terms, which are all alike."""
        scheme = self._scheme
        start = level + terms[0].size() - 1
        scale = scheme.scales[level] * math.prod(scheme.primes[level + 1 : start + 1])
        scale /= terms[0].scale
        # SEAL refuses a product with zero, which would not be encrypted.
        pairs = [pair for pair in zip(terms, weights, strict=True) if abs(pair[1]) * scale >= 1]
        total = self.sum(
            self._times(term, weight, start, scale)
            for term, weight in pairs or [(terms[0], 1 / scale)]
        )
        return self._plus(self.settle(total, level), bias, level)

    def lower(self, term: Ciphertext, level: int) -> Ciphertext:
        at_level = term.coeff_modulus_size() == level + 1
        return term if at_level else self.mix([term], [1], 0, level)

    def product(self, left: Ciphertext, right: Ciphertext) -> Ciphertext:
        raw = seal.Ciphertext()
        self._evaluator.multiply(left, right, raw)
        return raw

    def sum(self, terms: Iterable[Ciphertext]) -> Ciphertext:
        """Adds into the first of `terms`."""
        rest = iter(terms)
        total = next(rest)
        for term in rest:
            self._evaluator.add_inplace(total, term)
        return total

    def settle(self, raw: Ciphertext, level: int, *, across_slots: bool = False) -> Ciphertext:
        """`raw` as an ordinary ciphertext; `across_slots` puts the sum of all slots in each."""
        if raw.size() > 2:
            self._evaluator.relinearize_inplace(raw, self._keys.relinearisation)
        for step in strides(self._scheme) if across_slots else ():
            turned = [raw]
            for _ in range(min(STRIDE, self._scheme.slots // step) - 1):
                turned.append(seal.Ciphertext())
                self._evaluator.rotate_vector(turned[-2], step, self._keys.rotations, turned[-1])
            self.sum(turned)
        self._evaluator.rescale_to_inplace(raw, self._scheme.ids[level])
        raw.scale = self._scheme.scales[level]  # The same but for the last bit.
        return raw

    def odd_polynomial(self, x: Ciphertext, series: Doubles) -> Ciphertext:
        """A constant and odd terms as a Chebyshev `series` of length 2^k, k levels below `x`."""
        level = x.coeff_modulus_size() - 1
        bases = {1: x}
        while (degree := max(bases)) < len(series) // 2:
            level -= 1
            twice = self.product(bases[degree], bases[degree])
            bases[2 * degree] = self._plus(self.settle(self.sum([twice, twice]), level), -1, level)

        def evaluate(series: Doubles, level: int) -> Ciphertext:
            if (half := len(series) // 2) == 1:
                return self.mix([x], series[1:], series[0], level)
            high, low = (
                np.pad(part, (0, half - len(part)))
                for part in chebyshev.chebdiv(series, np.eye(half + 1)[half])
            )
            raw = self.product(evaluate(high, level + 1), self.lower(bases[half], level + 1))
            return self.sum([self.settle(raw, level), evaluate(low, level)])

        return evaluate(series, level - 1)

    def _times(self, term: Ciphertext, weight: float, level: int, scale: float) -> Ciphertext:
        result, constant = seal.Ciphertext(), self._constant(weight, level, scale)
        self._evaluator.mod_switch_to(term, self._scheme.ids[level], result)
        self._evaluator.multiply_plain_inplace(result, constant)
        return result

    def _plus(self, term: Ciphertext, value: float, level: int) -> Ciphertext:
        self._evaluator.add_plain_inplace(term, self._constant(value, level, term.scale))
        return term

    def _constant(self, value: float, level: int, scale: float) -> object:
        plain = seal.Plaintext()
        self._scheme.encoder.encode(float(value), self._scheme.ids[level], scale, plain)
        return plain


@contextmanager
def computing(keys: PublicKeys) -> Iterator[Arithmetic]:
    """SEAL's objections to a key, a ciphertext or a weight become one line."""
    try:
        yield Arithmetic(keys)
    except (RuntimeError, ValueError, IndexError) as error:
        raise CellwardError(f"This cannot be computed under encryption: {error}.") from None
