"""Small matrix products held in vector registers, which LLVM does not manage from plain loops.

A `matrix` lies inside a record, so its shape is known when compiling. Its width is 16, 32, 48
or 64. Sums run in a fixed order and no multiply is fused with an add, so every CPU gives the same
bits.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from easthaven_env.engine.machine import intrinsic

# A row is a list of these. LLVM takes apart a vector whose width is no power of two, such as 48.
_LANES = 16
_PIECE, _BITS = (ir.VectorType(kind, _LANES) for kind in (ir.FloatType(), ir.IntType(32)))
_Row = list[Any]


class _Floats:
    """An array of floats, read and written as rows of a given width."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, width: int) -> None:
        self._builder, self._width = builder, width
        self._data = context.make_array(kind)(context, builder, value).data

    def _pieces(self, index: Any) -> list[Any]:
        builder, start = self._builder, self._data
        if index is not None:
            start = builder.gep(start, [builder.mul(index, index.type(self._width))])
        start = builder.bitcast(start, _PIECE.as_pointer())
        return [builder.gep(start, [cgutils.intp_t(n)]) for n in range(self._width // _LANES)]

    def load(self, index: Any = None) -> _Row:
        return [self._builder.load(piece, align=4) for piece in self._pieces(index)]

    def store(self, row: _Row, index: Any = None) -> None:
        for values, piece in zip(row, self._pieces(index), strict=True):
            self._builder.store(values, piece, align=4)

    def add(self, row: _Row, index: Any = None) -> None:
        self.store([*map(self._builder.fadd, self.load(index), row)], index)

    def add_each(self, bits: Any, term: Callable[[Any], _Row]) -> None:
        """Add the term of each set bit to the first row, which stays in registers meanwhile."""
        builder = self._builder
        totals = [cgutils.alloca_once_value(builder, piece) for piece in self.load()]
        with _each_bit(builder, bits) as index:
            for total, piece in zip(totals, term(index), strict=True):
                builder.store(builder.fadd(builder.load(total), piece), total)
        self.store([*map(builder.load, totals)])

    def times(self, index: Any, row: _Row) -> _Row:
        """A row, scaled by one of these floats."""
        builder = self._builder
        scale = builder.load(builder.gep(self._data, [index]))
        spread = builder.insert_element(_PIECE(None), scale, ir.IntType(32)(0))
        return [builder.fmul(_pick(builder, spread, [0] * _LANES), piece) for piece in row]

    def nonzero(self, index: Any = None) -> Any:
        """One bit for each float. After a rectifier most are zero, and their work is skipped."""
        builder, word = self._builder, ir.IntType(64)
        bits = word(0)
        for number, piece in enumerate(self.load(index)):
            found = builder.fcmp_unordered("!=", piece, _PIECE(None))
            found = builder.zext(builder.bitcast(found, ir.IntType(_LANES)), word)
            bits = builder.or_(bits, builder.shl(found, word(number * _LANES)))
        return bits


def _pick(builder: Any, row: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(row, row, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _where_positive(builder: Any, test: Any, piece: Any) -> Any:
    """In arithmetic on the bits: LLVM turns a choice into a masked store, which is slow on AMD."""
    test, piece = builder.bitcast(test, _BITS), builder.bitcast(piece, _BITS)
    signs = builder.and_(builder.neg(test), builder.not_(test))
    return builder.bitcast(builder.and_(piece, builder.ashr(signs, _BITS(31))), _PIECE)


@contextmanager
def _each_bit(builder: Any, bits: Any) -> Iterator[Any]:
    """A loop over the indices of the set bits."""
    left = cgutils.alloca_once_value(builder, bits)
    body, done = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(cgutils.is_true(builder, bits), body, done)
    builder.position_at_end(body)
    word = builder.load(left)
    yield builder.cttz(word, cgutils.true_bit)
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
        target.add_each(values.nonzero(), lambda index: values.times(index, rows.load(index)))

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
        target.add_each(args[1], rows.load)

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
        rows.store([_PIECE(None)] * (matrix.shape[1] // _LANES), args[1])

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
    """Zero `matrix[index]` wherever `row` is not positive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _Floats(context, builder, matrix, args[0], matrix.shape[1])
        test = _Floats(context, builder, row, args[2], matrix.shape[1]).load()
        rows.store([*map(partial(_where_positive, builder), test, rows.load(args[1]))], args[1])

    return types.none(matrix, types.int64, row), emit


@intrinsic
def rectify(typing: Any, matrix: Any, index: Any) -> Any:
    """Zero the negative floats of `matrix[index]`, whose bits are negative integers too."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _Floats(context, builder, matrix, args[0], matrix.shape[1])
        kind = ir.FunctionType(_BITS, [_BITS] * 2)
        larger = cgutils.get_or_insert_function(builder.module, kind, f"llvm.smax.v{_LANES}i32")
        pieces = (builder.bitcast(piece, _BITS) for piece in rows.load(args[1]))
        kept = (builder.call(larger, [piece, _BITS(None)]) for piece in pieces)
        rows.store([builder.bitcast(piece, _PIECE) for piece in kept], args[1])

    return types.none(matrix, types.int64), emit


@intrinsic
def dot(typing: Any, row: Any, matrix: Any) -> Any:
    """`row @ matrix`, for a matrix of one column and 32 rows."""
    assert matrix.shape == (2 * _LANES, 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = zip((row, matrix), args, strict=True)
        left, right = (_Floats(context, builder, *side, 2 * _LANES).load() for side in sides)
        terms, size = builder.fadd(*map(builder.fmul, left, right)), _LANES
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
