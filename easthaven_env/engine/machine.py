"""Single machine instructions that Numba has no spelling for."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numpy.typing import NDArray

intrinsic: Any = _intrinsic
# Numba keeps bytes unsigned, and unsigned mixed with signed becomes a float. Widen on loading.
as_int = cast(Callable[[Any], int], np.int64)
CACHE_LINE = 64
_BLOCK = ir.VectorType(ir.IntType(8), 32)
_BYTES = ir.IntType(8).as_pointer()


def aligned(count: int, kind: np.dtype[np.void], allocate: Any = np.zeros) -> NDArray[np.void]:
    """Records that start on a cache line. Vector loads that straddle two cost double."""
    room = allocate(count * kind.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(count, kind, room, -room.ctypes.data % CACHE_LINE)


def whole_lines(fields: list[Any]) -> np.dtype[np.void]:
    """A record padded to whole cache lines."""
    spare = -np.dtype(fields, align=True).itemsize % CACHE_LINE + CACHE_LINE
    return np.dtype([*fields, ("padding", np.uint8, spare)], align=True)


def _blocks(builder: Any, start: Any, size: int) -> list[Any]:
    """Pointers to 32-byte blocks that cover at least 32 bytes. The last may overlap."""
    offsets = [*range(0, size - 32, 32), size - 32]
    starts = [builder.gep(start, [ir.IntType(64)(offset)]) for offset in offsets]
    return [builder.bitcast(start, _BLOCK.as_pointer()) for start in starts]


def _address(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        value = context.make_array(kind)(context, builder, value).data
    return builder.bitcast(value, _BYTES)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The index of the lowest set bit, 64 if none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def highest_bit(typing: Any, bits: Any) -> Any:
    """The index of the highest set bit, -1 if none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(63), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


@intrinsic
def choose(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, with no branch for the processor to guess."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def copy(typing: Any, target: Any, source: Any) -> Any:
    """Copy a record, or an array inside a record, over as many bytes at the target."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        to = _address(context, builder, target, args[0])
        origin = _address(context, builder, source, args[1])
        size = (
            source.size
            if isinstance(source, types.Record)
            else source.nitems * (source.dtype.bitwidth // 8)
        )
        if size < 32:
            cgutils.raw_memcpy(builder, to, origin, context.get_constant(types.intp, size), 1)
            return
        for new, old in zip(
            _blocks(builder, to, size), _blocks(builder, origin, size), strict=True
        ):
            builder.store(builder.load(old, align=1), new, align=1)

    return types.none(target, source), emit


@intrinsic
def load_word(typing: Any, array: Any, offset: Any) -> Any:
    """Eight bytes of a contiguous array, from any byte offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(_address(context, builder, array, args[0]), [args[1]])
        return builder.load(builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.int64(array, types.int64), emit


@intrinsic
def store_word(typing: Any, array: Any, offset: Any, word: Any) -> Any:
    """Write eight bytes at any byte offset, lowest first: Numba's targets are little-endian."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(_address(context, builder, array, args[0]), [args[1]])
        builder.store(args[2], builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.none(array, types.int64, types.int64), emit


@intrinsic
def erase(typing: Any, array: Any, size: Any) -> Any:
    """Zero a constant number of bytes with vector stores, which beats a call to memset."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for block in _blocks(
            builder, _address(context, builder, array, args[0]), size.literal_value
        ):
            builder.store(_BLOCK(None), block, align=1)

    return types.none(array, size), emit


def _pick(builder: Any, vector: Any, indices: list[int]) -> Any:
    lanes = ir.VectorType(ir.IntType(32), len(indices))(indices)
    return builder.shuffle_vector(vector, vector, lanes)


@intrinsic
def spread_bits(typing: Any, out: Any, words: Any, count: Any) -> Any:
    """`out[8 * bit + word] = words[word] >> bit & 1`, for eight words and their first `count` bits.

    `count` is a constant multiple of four.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _address(context, builder, words, args[1])
        square = builder.bitcast(start, ir.VectorType(ir.IntType(8), 64).as_pointer())
        # Transpose, so that word `i` holds byte `i` of each of the eight.
        turned = builder.load(square, align=1)
        for width in 8, 16, 32:  # Each round interleaves groups of eight units in pairs.
            units = ir.VectorType(ir.IntType(width), 512 // width)
            order = [i // 16 * 16 + i % 2 * 8 + i % 16 // 2 for i in range(units.count)]
            turned = _pick(builder, builder.bitcast(turned, units), order)
        turned = builder.bitcast(turned, ir.VectorType(ir.IntType(64), 8))
        blocks = _blocks(builder, _address(context, builder, out, args[0]), 8 * count.literal_value)
        for index, block in enumerate(blocks):
            repeated = _pick(builder, turned, [index // 2] * 4)
            shifted = builder.lshr(repeated, repeated.type([(4 * index + i) % 8 for i in range(4)]))
            lowest = builder.and_(builder.bitcast(shifted, _BLOCK), _BLOCK([1] * 32))
            builder.store(lowest, block, align=1)

    return types.none(out, words, count), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a byte offset into an array. Any offset is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.gep(_address(context, builder, array, args[0]), [args[1]])
        builder.call(function, [start, word(0), word(3), word(1)])

    return types.none(array, types.int64), emit
