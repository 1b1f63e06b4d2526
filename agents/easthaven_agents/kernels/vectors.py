"""Small matrix products held in vector registers, which LLVM does not manage from plain loops.

`weights` is a matrix inside a record, so its shape is known when compiling. Sums run in a fixed
order, so equal inputs give equal outputs wherever they stand in a batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from easthaven_env.engine.machine import intrinsic

_FAST = ["contract"]


def _rows(context: Any, builder: Any, kind: Any, value: Any, element: Any) -> Any:
    data = context.make_array(kind)(context, builder, value).data
    return builder.bitcast(data, element.as_pointer())


def _row(builder: Any, floats: Any, index: Any, vector: Any) -> Any:
    start = builder.gep(floats, [builder.mul(index, index.type(vector.count))])
    return builder.load(builder.bitcast(start, vector.as_pointer()), align=4)


@intrinsic
def add_product(typing: Any, out: Any, inputs: Any, weights: Any) -> Any:
    """`out += inputs @ weights`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        height, width = weights.shape
        vector = ir.VectorType(ir.FloatType(), width)
        target = _rows(context, builder, out, args[0], vector)
        values = _rows(context, builder, inputs, args[1], ir.FloatType())
        matrix = _rows(context, builder, weights, args[2], ir.FloatType())
        total = cgutils.alloca_once_value(builder, builder.load(target, align=4))
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), width), None)
        with cgutils.for_range(builder, context.get_constant(types.intp, height)) as loop:
            value = builder.load(builder.gep(values, [loop.index]))
            spread = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            spread = builder.shuffle_vector(spread, spread, first_lane)
            term = builder.fmul(spread, _row(builder, matrix, loop.index, vector), flags=_FAST)
            builder.store(builder.fadd(builder.load(total), term, flags=_FAST), total)
        builder.store(builder.load(total), target, align=4)

    return types.none(out, inputs, weights), emit


@intrinsic
def sum_rows(typing: Any, out: Any, bits: Any, weights: Any) -> Any:
    """`out =` the sum of the rows of `weights` whose bits are set. At least one must be."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), weights.shape[1])
        matrix = _rows(context, builder, weights, args[2], ir.FloatType())
        total = cgutils.alloca_once_value(builder, vector(None))
        left = cgutils.alloca_once_value(builder, args[1])
        body, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        word = builder.load(left)
        row = _row(builder, matrix, builder.cttz(word, cgutils.true_bit), vector)
        builder.store(builder.fadd(builder.load(total), row), total)
        word = builder.and_(word, builder.sub(word, word.type(1)))
        builder.store(word, left)
        builder.cbranch(builder.icmp_unsigned("!=", word, word.type(0)), body, done)
        builder.position_at_end(done)
        builder.store(builder.load(total), _rows(context, builder, out, args[0], vector), align=4)

    return types.none(out, types.int64, weights), emit


@intrinsic
def rectify_into(typing: Any, total: Any, values: Any, like: Any) -> Any:
    """`values = max(values, 0)`, then `total += values`. Both are as wide as the matrix `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), like.shape[1])
        target = _rows(context, builder, total, args[0], vector)
        source = _rows(context, builder, values, args[1], vector)
        raw, zero = builder.load(source, align=4), vector(None)
        kept = builder.select(builder.fcmp_ordered(">", raw, zero), raw, zero)
        builder.store(kept, source, align=4)
        builder.store(builder.fadd(builder.load(target, align=4), kept), target, align=4)

    return types.none(total, values, like), emit
