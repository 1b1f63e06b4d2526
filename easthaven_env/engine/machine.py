"""Single machine instructions that Numba has no spelling for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic
_BYTES = ir.IntType(8).as_pointer()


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
        cgutils.raw_memcpy(builder, to, origin, context.get_constant(types.intp, size), 1)

    return types.none(target, source), emit


@intrinsic
def load_word(typing: Any, array: Any, offset: Any) -> Any:
    """Eight bytes of a contiguous array, from any byte offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(_address(context, builder, array, args[0]), [args[1]])
        return builder.load(builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.int64(array, types.int64), emit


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
