"""Vector operations for kernels, where numba's own vectoriser gives up.

They are portable LLVM IR: it becomes AVX-512, AVX2 or NEON as the processor allows. Arrays must be
C-contiguous and are addressed by flat index, without bounds checks.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16  # values that add_scaled and column_sums handle at once
WORD = 64  # values that maximum and mask_above handle at once


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), width), None))


@intrinsic
def add_scaled(_: Any, target: Any, i: Any, source: Any, j: Any, factor: Any) -> Any:
    """target[i : i + LANES] += factor * source[j : j + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into = _pointer(context, builder, target, args[0], args[1], LANES)
        values = builder.load(_pointer(context, builder, source, args[2], args[3], LANES), align=4)
        product = builder.fmul(values, _broadcast(builder, args[4], LANES), flags=["contract"])
        builder.store(builder.fadd(builder.load(into, align=4), product, flags=["contract"]), into, align=4)

    return types.void(target, types.intp, source, types.intp, target.dtype), generate


@intrinsic
def column_sums(_: Any, target: Any, i: Any, source: Any, j: Any, taps: Any, k: Any, factor: Any) -> Any:
    """target[i : i + LANES] = factor * sum over r of source[j + r * W :][:LANES] * taps[r, k : k + LANES]

    W is the width of the matrix `taps`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into = _pointer(context, builder, target, args[0], args[1], LANES)
        rows, width = cgutils.unpack_tuple(builder, context.make_array(taps)(context, builder, args[4]).shape)
        scale = _broadcast(builder, args[6], LANES)
        total = cgutils.alloca_once_value(builder, ir.Constant(scale.type, None))
        with cgutils.for_range(builder, rows) as loop:
            offset = builder.mul(loop.index, width)
            left = _pointer(context, builder, source, args[2], builder.add(args[3], offset), LANES)
            right = _pointer(context, builder, taps, args[4], builder.add(args[5], offset), LANES)
            product = builder.fmul(builder.load(left, align=4), builder.load(right, align=4), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.fmul(builder.load(total), scale), into, align=4)

    return types.void(target, types.intp, source, types.intp, taps, types.intp, target.dtype), generate


@intrinsic
def maximum(_: Any, values: Any, start: Any, words: Any, stride: Any) -> Any:
    """The greatest of `words` runs of WORD float32 that begin `stride` runs apart and hold no NaN"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _pointer(context, builder, values, args[0], args[1], WORD)
        best = cgutils.alloca_once_value(builder, builder.load(first, align=4))
        with cgutils.for_range(builder, args[2]) as loop:
            run = builder.gep(first, [builder.mul(loop.index, args[3])])
            old, new = builder.load(best), builder.load(run, align=4)
            builder.store(builder.select(builder.fcmp_ordered(">", new, old), new, old), best)
        kind = ir.FunctionType(ir.FloatType(), [ir.VectorType(ir.FloatType(), WORD)])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmax.v{WORD}f32")
        return builder.call(reduce, [builder.load(best)], fastmath=["nnan"])

    return types.float32(values, types.intp, types.intp, types.intp), generate


@intrinsic
def mask_above(_: Any, values: Any, start: Any, threshold: Any) -> Any:
    """A word whose bit k says whether values[start + k] >= threshold"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.load(_pointer(context, builder, values, args[0], args[1], WORD), align=4)
        above = builder.fcmp_ordered(">=", word, _broadcast(builder, args[2], WORD))
        return builder.bitcast(above, ir.IntType(WORD))

    return types.int64(values, types.intp, values.dtype), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit; WORD when there is none"""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits"""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])
