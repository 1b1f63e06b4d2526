"""Small matrix products held in vector registers, which LLVM does not manage from plain loops.

A `matrix` lies inside a record, so its shape is known when compiling. Sums run in a fixed order
and no multiply is fused with an add, so every CPU gives the same bits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from easthaven_env.engine.jit import Array, inline
from easthaven_env.engine.machine import intrinsic


class _Floats:
    """An array of floats, read and written as rows of a given width."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, width: int) -> None:
        self._builder, self._vector = builder, ir.VectorType(ir.FloatType(), width)
        self._data = context.make_array(kind)(context, builder, value).data

    def _row(self, index: Any) -> Any:
        builder, start = self._builder, self._data
        if index is not None:
            start = builder.gep(start, [builder.mul(index, index.type(self._vector.count))])
        return builder.bitcast(start, self._vector.as_pointer())

    def load(self, index: Any = None) -> Any:
        return self._builder.load(self._row(index), align=4)

    def store(self, row: Any, index: Any = None) -> None:
        self._builder.store(row, self._row(index), align=4)

    def add(self, row: Any, index: Any = None) -> None:
        self.store(self._builder.fadd(self.load(index), row), index)

    def times(self, index: Any, row: Any) -> Any:
        """A row, scaled by one of these floats."""
        builder = self._builder
        scale = builder.load(builder.gep(self._data, [index]))
        spread = builder.insert_element(row.type(None), scale, ir.IntType(32)(0))
        return builder.fmul(_pick(builder, spread, [0] * row.type.count), row)

    def nonzero(self, index: Any = None) -> Any:
        """One bit for each float. After a rectifier most are zero, and their work is skipped."""
        found = self._builder.fcmp_unordered("!=", self.load(index), self._vector(None))
        return self._builder.bitcast(found, ir.IntType(self._vector.count))


def _pick(builder: Any, row: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(row, row, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _where_positive(builder: Any, test: Any, row: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, test.type(None)), row, row.type(None))


@contextmanager
def _each_bit(builder: Any, bits: Any) -> Iterator[Any]:
    """A loop over the indices of the set bits."""
    if bits.type.width < 64:
        bits = builder.zext(bits, ir.IntType(64))
    left = cgutils.alloca_once_value(builder, bits)
    body, done = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(cgutils.is_true(builder, bits), body, done)
    builder.position_at_end(body)
    word = builder.load(left)
    yield builder.trunc(builder.cttz(word, cgutils.true_bit), ir.IntType(64))
    word = builder.and_(word, builder.sub(word, word.type(1)))
    builder.store(word, left)
    builder.cbranch(cgutils.is_true(builder, word), body, done)
    builder.position_at_end(done)


@intrinsic
def add_product(typing: Any, out: Any, inputs: Any, matrix: Any) -> Any:
    """`out += inputs @ matrix`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        height, width = matrix.shape
        target = _Floats(context, builder, out, args[0], width)
        values = _Floats(context, builder, inputs, args[1], height)
        rows = _Floats(context, builder, matrix, args[2], width)
        total = cgutils.alloca_once_value(builder, target.load())
        with _each_bit(builder, values.nonzero()) as index:
            term = values.times(index, rows.load(index))
            builder.store(builder.fadd(builder.load(total), term), total)
        target.store(builder.load(total))

    return types.none(out, inputs, matrix), emit


@intrinsic
def add_outer(typing: Any, matrix: Any, inputs: Any, row: Any) -> Any:
    """`matrix += outer(inputs, row)`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        height, width = matrix.shape
        rows = _Floats(context, builder, matrix, args[0], width)
        values = _Floats(context, builder, inputs, args[1], height)
        added = _Floats(context, builder, row, args[2], width).load()
        with _each_bit(builder, values.nonzero()) as index:
            rows.add(values.times(index, added), index)

    return types.none(matrix, inputs, row), emit


@intrinsic
def add_rows(typing: Any, out: Any, bits: Any, matrix: Any) -> Any:
    """`out +=` the rows of `matrix` whose bits are set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = _Floats(context, builder, out, args[0], matrix.shape[1])
        rows = _Floats(context, builder, matrix, args[2], matrix.shape[1])
        total = cgutils.alloca_once_value(builder, target.load())
        with _each_bit(builder, args[1]) as index:
            builder.store(builder.fadd(builder.load(total), rows.load(index)), total)
        target.store(builder.load(total))

    return types.none(out, types.int64, matrix), emit


@intrinsic
def add_to_rows(typing: Any, matrix: Any, bits: Any, row: Any) -> Any:
    """Add `row` to the rows of `matrix` whose bits are set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _Floats(context, builder, matrix, args[0], matrix.shape[1])
        added = _Floats(context, builder, row, args[2], matrix.shape[1]).load()
        with _each_bit(builder, args[1]) as index:
            rows.add(added, index)

    return types.none(matrix, types.int64, row), emit


@intrinsic
def zero_row(typing: Any, matrix: Any, index: Any) -> Any:
    """`matrix[index] = 0`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _Floats(context, builder, matrix, args[0], matrix.shape[1])
        rows.store(ir.VectorType(ir.FloatType(), matrix.shape[1])(None), args[1])

    return types.none(matrix, types.int64), emit


@intrinsic
def is_zero(typing: Any, matrix: Any, index: Any) -> Any:
    """`not matrix[index].any()`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _Floats(context, builder, matrix, args[0], matrix.shape[1])
        return cgutils.is_null(builder, rows.nonzero(args[1]))

    return types.boolean(matrix, types.int64), emit


@intrinsic
def add_row(typing: Any, matrix: Any, index: Any, row: Any) -> Any:
    """`matrix[index] += row`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _Floats(context, builder, matrix, args[0], matrix.shape[1])
        rows.add(_Floats(context, builder, row, args[2], matrix.shape[1]).load(), args[1])

    return types.none(matrix, types.int64, row), emit


@intrinsic
def gate_row(typing: Any, matrix: Any, index: Any, row: Any) -> Any:
    """Zero `matrix[index]` wherever `row` is not positive. With itself as `row`, a rectifier."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _Floats(context, builder, matrix, args[0], matrix.shape[1])
        test = _Floats(context, builder, row, args[2], matrix.shape[1]).load()
        rows.store(_where_positive(builder, test, rows.load(args[1])), args[1])

    return types.none(matrix, types.int64, row), emit


@inline
def rectify(rows: Array, index: int) -> None:
    gate_row(rows, index, rows[index])


@intrinsic
def dot(typing: Any, row: Any, matrix: Any) -> Any:
    """`row @ matrix`, for a matrix of one column whose height is a power of two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = matrix.shape[0]
        terms = builder.fmul(
            _Floats(context, builder, row, args[0], size).load(),
            _Floats(context, builder, matrix, args[1], size).load(),
        )
        while size := size // 2:
            halves = (_pick(builder, terms, range(first, first + size)) for first in (0, size))
            terms = builder.fadd(*halves)
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float32(row, matrix), emit


@intrinsic
def bit_of_each(typing: Any, words: Any, index: Any) -> Any:
    """Bit `index` of each word in a tuple, as the bits of one word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(64), len(words))
        every = vector(None)
        for lane, word in enumerate(cgutils.unpack_tuple(builder, args[0])):
            every = builder.insert_element(every, word, ir.IntType(32)(lane))
        shift = builder.sub(args[1].type(63), args[1])
        shift = builder.insert_element(vector(None), shift, ir.IntType(32)(0))
        raised = builder.shl(every, _pick(builder, shift, [0] * len(words)))
        signs = builder.icmp_signed("<", raised, vector(None))
        return builder.zext(builder.bitcast(signs, ir.IntType(len(words))), ir.IntType(64))

    return types.int64(words, types.int64), emit
