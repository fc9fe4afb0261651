"""A vector type for kernels, where numba's own vectoriser gives up.

A vector takes +, -, * and / with another of its type, or with a number on its right. It is portable LLVM IR, and
becomes AVX-512, AVX2 or NEON as the processor allows. Arrays must be C-contiguous, and are addressed by flat index
without bounds checks.
"""

import math
import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sessvar_cli.arrays import Array

FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
LANES = 16 if "+avx512f" in FEATURES else 8  # float32 values in a register
CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -spare.ctypes.data % CACHE_LINE
    return spare[skip : skip + size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        super().__init__(f"{width} x {dtype}")
        self.dtype = dtype
        self.width = width


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.width))


@intrinsic(prefer_literal=True)
def zeros(_: Any, array: Any, width: Any) -> Any:
    """`width` zeros of the array's type. The width must be a constant."""
    kind = Vector(array.dtype, width.literal_value)
    return kind(array, width), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def load(_: Any, like: Any, array: Any, index: Any) -> Any:
    """array[index : index + width], as wide as `like`"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[1], args[2], like.width), align=1)

    return Vector(array.dtype, like.width)(like, array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """array[index : index + width] = vector, which is rounded if the array's type is narrower"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], vector.width)
        builder.store(builder.fptrunc(args[2], address.type.pointee), address, align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """One value, without the test for a negative index that numba would make"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]]))

    return array.dtype(array, types.intp), generate


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Lane by lane, of vectors that hold no NaN"""
    return left(left, right), lambda _, builder, __, args: builder.select(builder.fcmp_ordered(">", *args), *args)


@intrinsic
def any_reaches(_: Any, vector: Any, floor: Any) -> Any:
    """Whether vector >= floor in any lane"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(vector.width))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(vector, floor), generate


@intrinsic
def where_reaches(_: Any, vector: Any, floor: Any, values: Any) -> Any:
    """The values in the lanes where vector >= floor, and zero in the others"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">=", *args[:2]), args[2], context.get_constant_null(values))

    return values(vector, floor, values), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), width), None))


def _define(operation: Any, instruction: str) -> None:
    def result(left: Any, right: Any) -> Vector | None:
        return left if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, other = signature.args
        left, right = args
        if other != kind:
            right = _broadcast(builder, context.cast(builder, right, other, kind.dtype), kind.width)
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(operation)(lambda _: result)
    lower_builtin(operation, Vector, Vector)(generate)
    lower_builtin(operation, Vector, types.Number)(generate)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
