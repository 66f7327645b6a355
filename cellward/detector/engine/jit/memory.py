"""Strided arrays inside a kernel. Shapes and strides are fixed when it is written."""

import math
from dataclasses import dataclass, replace

from llvmlite import ir

from cellward.detector.engine.jit.values import (
    INDEX,
    INT,
    Index,
    Operand,
    Value,
    constant,
    element_of,
    intrinsic,
    lanes_of,
    vector,
)

CACHE_LINE = 64
BYTES = {"f32": 4, "f64": 8, "i32": 4, "i64": 8}


def bytes_of(kind: ir.Type) -> int:
    return BYTES[element_of(kind).intrinsic_name] * lanes_of(kind)


@dataclass(frozen=True, eq=False)
class Array:
    """Items of one `kind`, scalar or vector. `array[i, j]` loads or stores; `at(i)` is a view."""

    pointer: Value
    kind: ir.Type
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    offset: int = 0
    """Bytes after the pointer. Kept apart, so that neighbouring items share one address."""

    @classmethod
    def dense(cls, pointer: Value, kind: ir.Type, *shape: int, offset: int = 0) -> "Array":
        strides = (bytes_of(kind) * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(pointer, kind, shape, tuple(strides), offset)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Value:
        builder = self.pointer.builder
        return Value(builder, builder.load(self._address(index), align=4, typ=self.kind))

    def __setitem__(self, index: Index | tuple[Index, ...], value: Operand) -> None:
        builder = self.pointer.builder
        stored = value if isinstance(value, Value) else constant(builder, self.kind, value)
        assert stored.kind == self.kind
        builder.store(stored.raw, self._address(index), align=4)

    def at(self, *indices: Index) -> "Array":
        """The view with the leading axes fixed."""
        view = self
        for index in indices:
            view = replace(view.after(index), shape=view.shape[1:], strides=view.strides[1:])
        return view

    def after(self, skipped: Index) -> "Array":
        """The view that starts later on the first axis."""
        if isinstance(skipped, int):
            return replace(self, offset=self.offset + skipped * self.strides[0])
        return replace(self, pointer=_moved(self.pointer, (skipped * self.strides[0]).raw))

    def first(self, count: int) -> "Array":
        return replace(self, shape=(count, *self.shape[1:]))

    def reversed(self) -> "Array":
        """The view that runs backwards along the first axis."""
        return replace(self.after(len(self) - 1), strides=(-self.strides[0], *self.strides[1:]))

    def columns(self, start: int, count: int) -> "Array":
        """The view of part of the last axis."""
        offset = self.offset + start * self.strides[-1]
        return replace(self, offset=offset, shape=(*self.shape[:-1], count))

    def swapped(self) -> "Array":
        """The view with the first two axes exchanged."""
        shape, strides = ((axes[1], axes[0], *axes[2:]) for axes in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def viewed(self, kind: ir.Type, *shape: int) -> "Array":
        """The same memory as a dense array of another kind and shape."""
        return Array.dense(self.pointer, kind, *shape, offset=self.offset)

    def half(self, which: Index) -> "Array":
        """The first or the second half of the lanes of every item."""
        kind = vector(element_of(self.kind), lanes_of(self.kind) // 2)
        start = self.viewed(kind, 2).at(which)
        return replace(start, shape=self.shape, strides=self.strides)

    def prefetch(self, size: int) -> None:
        """Ask for the first `size` bytes in the second-level cache. Any address is harmless."""
        for line in range(0, size, CACHE_LINE):
            address = _moved(self.pointer, INDEX(self.offset + line)).raw
            options = INT(0), INT(2), INT(1)
            intrinsic(self.pointer.builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)

    def _address(self, index: Index | tuple[Index, ...]) -> ir.Value:
        item = self.at(*index) if isinstance(index, tuple) else self.at(index)
        assert not item.shape
        return _moved(item.pointer, INDEX(item.offset)).raw


def _moved(pointer: Value, distance: ir.Value) -> Value:
    builder = pointer.builder
    return Value(builder, builder.gep(pointer.raw, [distance], source_etype=ir.IntType(8)))
