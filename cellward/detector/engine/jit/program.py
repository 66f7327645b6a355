"""One kernel being written: its arguments, its working memory and its control flow.

Python runs once, while the kernel is written. `for i in program.loop(n)` is a loop of the kernel,
whose body Python passes through a single time. A plain `for i in range(n)` is unrolled.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from cellward.detector.engine.jit.machine import ENTRY, Vectors, is_x86
from cellward.detector.engine.jit.memory import CACHE_LINE, Array, bytes_of
from cellward.detector.engine.jit.values import (
    FLOAT,
    INDEX,
    INT,
    Index,
    Operand,
    Value,
    constant,
    intrinsic,
    vector,
)

FLUSH_DENORMALS = 0x8040
"""Bits of x86's control register. Fading gradients become denormal, which is very slow there."""


class Variable:
    """A value that changes in a loop or a branch. It ends up in a register."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        with self._builder.goto_entry_block():
            self._slot = self._builder.alloca(initial.kind)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


class Program:
    """A function of a count, of zeroed working memory, and of the named arrays."""

    def __init__(self, vectors: Vectors, *arrays: str) -> None:
        self.vectors = vectors
        self.register = vector(FLOAT, vectors.lanes)
        self.workspace_bytes = 0
        signature = ir.FunctionType(ir.VoidType(), [INDEX, *[ir.PointerType()] * (1 + len(arrays))])
        function = ir.Function(ir.Module(), signature, ENTRY)
        function.attributes.add("nounwind")
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        self.count, self._workspace, *pointers = (Value(builder, raw) for raw in function.args)
        self._pointers = dict(zip(arrays, pointers, strict=True))
        self._control = builder.alloca(INT)
        body = function.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        if is_x86():
            intrinsic(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), self._control)
            self._callers_control = builder.load(self._control)
            self._set_control(builder.or_(self._callers_control, INT(FLUSH_DENORMALS)))

    def finish(self) -> str:
        """The LLVM source."""
        if is_x86():
            self._set_control(self._callers_control)
        self._builder.ret_void()
        return str(self._builder.module)

    def argument(self, name: str, kind: ir.Type, *shape: int) -> Array:
        """An array of the caller's. A first axis that varies between calls is given as 0."""
        return Array.dense(self._pointers[name], kind, *shape)

    def allocate(self, kind: ir.Type, *shape: int) -> Array:
        """Working memory. It keeps its content from one call to the next."""
        array = Array.dense(self._workspace, kind, *shape, offset=self.workspace_bytes)
        size = bytes_of(kind) * math.prod(shape)
        self.workspace_bytes += size + -size % CACHE_LINE
        return array

    def constant(self, kind: ir.Type, number: float) -> Value:
        return constant(self._builder, kind, number)

    def index(self, index: Index) -> Value:
        return self.constant(INDEX, index) if isinstance(index, int) else index

    def variable(self, kind: ir.Type, initial: Operand = 0) -> Variable:
        return Variable(self.constant(kind, 0).like(initial))

    def loop(self, stop: Index, step: int = 1) -> Iterator[Index]:
        """`range(0, stop, step)`."""
        if isinstance(stop, int) and stop <= step:
            yield from range(0, stop, step)
            return
        counter = self.variable(INDEX)
        body, done = self._builder.append_basic_block(), self._builder.append_basic_block()
        if isinstance(stop, int):
            self._builder.branch(body)
        else:
            self._builder.cbranch((stop > 0).raw, body, done)
        self._builder.position_at_end(body)
        current = counter.value
        yield current
        counter.value = following = current + step
        self._builder.cbranch((following < stop).raw, body, done)
        self._builder.position_at_end(done)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._builder.if_then(condition.raw):
            yield

    def fill(self, array: Array, number: float) -> None:
        for item in self.loop(len(array)):
            array[item] = number

    def _set_control(self, bits: ir.Value) -> None:
        self._builder.store(bits, self._control)
        intrinsic(self._builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), self._control)
