"""Numbers that exist only when a kernel runs. Arithmetic on them writes its instructions.

Nothing is reassociated or fused unless the source says so, so every lane of a vector, on every
thread, rounds in the same way.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

FLOAT, DOUBLE, INT, INDEX = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)


def vector(element: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(element, lanes) if lanes > 1 else element


def element_of(kind: ir.Type) -> ir.Type:
    return getattr(kind, "element", kind)


def lanes_of(kind: ir.Type) -> int:
    return getattr(kind, "count", 1)


def intrinsic(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    known = builder.module.globals.get(name)
    return builder.call(known or ir.Function(builder.module, signature, name), arguments)


class Value:
    """A scalar or a vector. Python numbers and scalars spread over the other operand's lanes."""

    def __init__(self, builder: ir.IRBuilder, raw: ir.Value) -> None:
        self.builder, self.raw = builder, raw
        self.kind, self.lanes = raw.type, lanes_of(raw.type)

    def __bool__(self) -> bool:
        raise TypeError("this is known only when the kernel runs: use where() or Program.when()")

    def __add__(self, other: "Operand") -> "Value":
        return self._apply(self.builder.fadd, self.builder.add, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self._apply(self.builder.fsub, self.builder.sub, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self._apply(self.builder.fmul, self.builder.mul, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._apply(self.builder.fdiv, None, other)

    def __and__(self, other: "Operand") -> "Value":
        return self._apply(None, self.builder.and_, other)

    def __xor__(self, other: "Operand") -> "Value":
        return self._apply(None, self.builder.xor, other)

    def __lshift__(self, other: "Operand") -> "Value":
        return self._apply(None, self.builder.shl, other)

    def __rshift__(self, other: "Operand") -> "Value":
        """Shifts zeros in."""
        return self._apply(None, self.builder.lshr, other)

    def __lt__(self, other: "Operand") -> "Value":
        return self._compare("<", other)

    def __gt__(self, other: "Operand") -> "Value":
        return self._compare(">", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        return self._new(self.builder.fneg(self.raw))

    def __abs__(self) -> "Value":
        return self._call("fabs")

    def nonzero(self) -> "Value":
        """True for NaN too."""
        return self._new(self.builder.fcmp_unordered("!=", self.raw, self.like(0).raw))

    def sqrt(self) -> "Value":
        return self._call("sqrt")

    def times_plus(self, factor: "Operand", term: "Operand") -> "Value":
        """`self * factor + term`, in one instruction where the processor has it."""
        return self._call("fmuladd", factor, term)

    def where(self, condition: "Value", otherwise: "Operand") -> "Value":
        return self._new(self.builder.select(condition.raw, self.raw, self.like(otherwise).raw))

    def at_most(self, limit: "Operand") -> "Value":
        """NaN stays NaN."""
        return self.like(limit).where(self > limit, self)

    def at_least(self, limit: "Operand") -> "Value":
        """NaN stays NaN."""
        return self.like(limit).where(self < limit, self)

    def to(self, element: ir.Type) -> "Value":
        """Each lane converted: an integer to a float, or either to another precision."""
        builder = self.builder
        if isinstance(element_of(self.kind), ir.IntType):
            convert = builder.trunc if element == INT else builder.sitofp
        else:
            convert = builder.fpext if element == DOUBLE else builder.fptrunc
        return self._new(convert(self.raw, vector(element, self.lanes)))

    def bits_as(self, element: ir.Type) -> "Value":
        return self._new(self.builder.bitcast(self.raw, vector(element, self.lanes)))

    def shuffled(self, other: "Value", order: Sequence[int]) -> "Value":
        """The lanes that `order` picks from this vector followed by the other."""
        mask = ir.Constant(ir.VectorType(INT, len(order)), list(order))
        return self._new(self.builder.shuffle_vector(self.raw, other.raw, mask))

    def lane(self, number: int) -> "Value":
        return self._new(self.builder.extract_element(self.raw, INT(number)))

    def like(self, other: "Operand") -> "Value":
        """`other` with this value's type."""
        if not isinstance(other, Value):
            return constant(self.builder, self.kind, other)
        if other.lanes == self.lanes:
            return other
        first = self._new(self.builder.insert_element(self.kind(None), other.raw, INT(0)))
        return first.shuffled(first, [0] * self.lanes)

    def _new(self, raw: ir.Value) -> "Value":
        return Value(self.builder, raw)

    def _apply(self, on_floats: Any, on_integers: Any, other: "Operand") -> "Value":
        operation = on_integers if isinstance(element_of(self.kind), ir.IntType) else on_floats
        return self._new(operation(self.raw, self.like(other).raw))

    def _compare(self, relation: str, other: "Operand") -> "Value":
        return self._apply(
            lambda left, right: self.builder.fcmp_ordered(relation, left, right),
            lambda left, right: self.builder.icmp_signed(relation, left, right),
            other,
        )

    def _call(self, name: str, *others: "Operand") -> "Value":
        suffix = f"v{self.lanes}" * (self.lanes > 1) + element_of(self.kind).intrinsic_name
        operands = [self.like(operand).raw for operand in (self, *others)]
        return self._new(intrinsic(self.builder, f"llvm.{name}.{suffix}", self.kind, *operands))


Operand = Value | float
Index = Value | int


def constant(builder: ir.IRBuilder, kind: ir.Type, number: float) -> Value:
    lanes = lanes_of(kind)
    filling = [number] * lanes if lanes > 1 else number
    return Value(builder, ir.Constant(kind, filling if number else None))


def transposed(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square of vectors whose side is a power of two, at least four."""
    side, columns = len(rows), list(rows)
    # Interleaving twice transposes every 4 by 4 block, and the later rounds move whole blocks.
    # Those are the two kinds of shuffle that cost one instruction.
    zipped = [block + pick for block in range(0, side, 4) for pick in (0, side, 1, side + 1)]
    rounds = [(distance, zipped, [lane + 2 for lane in zipped]) for distance in (2, 1)]
    even = [block + lane for block in range(0, 2 * side, 8) for lane in range(4)]
    rounds += [(far, even, [lane + 4 for lane in even]) for far in (4, 8) if far < side]
    for distance, low, high in rounds:
        for row in (row for row in range(side) if not row & distance):
            first, second = columns[row], columns[row + distance]
            columns[row] = first.shuffled(second, low)
            columns[row + distance] = first.shuffled(second, high)
    return columns
