"""Lane-by-lane arithmetic on `simd` vectors: + − × ÷, and the functions below."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from distgnn.kernels.cpu.simd import Vector


def _by_parts(function: Callable[..., Any]) -> Callable[..., Any]:
    """Code for whole vectors, from function(builder, *parts)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = zip(*(cgutils.unpack_tuple(builder, arg) for arg in args), strict=True)
        return cgutils.pack_array(builder, [function(builder, *part) for part in parts])

    return emit


def _define(operation: Any, instruction: Callable[..., Any]) -> None:
    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    lower_builtin(operation, Vector, Vector)(_by_parts(instruction))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _constant(like: Any, value: float) -> Any:
    return like.type([value] * like.type.count)


def _llvm(builder: Any, name: str, x: Any) -> Any:
    name = f"llvm.{name}.v{x.type.count}{x.type.element.intrinsic_name}"
    kind = ir.FunctionType(x.type, [x.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """A vector of the same kind, with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, number = args[0].type, context.cast(builder, args[1], value, like.dtype)
        first = builder.insert_element(whole.element(None), number, ir.IntType(32)(0))
        everywhere = ir.VectorType(ir.IntType(32), whole.element.count)(None)
        part = builder.shuffle_vector(first, first, everywhere)
        return cgutils.pack_array(builder, [part] * whole.count)

    return like(like, value), emit


@intrinsic
def where_positive(_: Any, gate: Any, values: Any) -> Any:
    """`values` where gate > 0, and else 0. As in torch's ReLU, NaN passes."""

    def choose(builder: Any, gate: Any, values: Any) -> Any:
        zero = gate.type(None)
        return builder.select(builder.fcmp_unordered(">", gate, zero), values, zero)

    return values(gate, values), _by_parts(choose)


@intrinsic
def nonzero_bits(_: Any, vector: Any) -> Any:
    """A word with a bit for each of at most 64 lanes, set unless the lane is 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)(0)
        for place, part in enumerate(cgutils.unpack_tuple(builder, args[0])):
            lanes = builder.fcmp_unordered("!=", part, part.type(None))
            bits = builder.zext(builder.bitcast(lanes, ir.IntType(vector.part)), word.type)
            word = builder.or_(word, builder.shl(bits, word.type(place * vector.part)))
        return word

    return types.uint64(vector), emit


@intrinsic
def sigmoid(_: Any, vector: Any) -> Any:
    def logistic(builder: Any, x: Any) -> Any:
        if vector.dtype == types.float32:
            power = _exp2(builder, builder.fmul(x, _constant(x, -math.log2(math.e))))
        else:
            power = _llvm(builder, "exp", builder.fneg(x))
        return builder.fdiv(_constant(x, 1), builder.fadd(_constant(x, 1), power))

    return vector(vector), _by_parts(logistic)


def _exp2(builder: Any, x: Any) -> Any:
    """2ˣ in float32, to 2e-7. LLVM's own would call the C library for each lane."""
    # Within these limits, no product of a sigmoid is denormal, which would be slow.
    for beyond, limit in ((">", _constant(x, 60)), ("<", _constant(x, -60))):
        x = builder.select(builder.fcmp_ordered(beyond, x, limit), limit, x)
    whole = _llvm(builder, "rint", x)
    rest, series = builder.fsub(x, whole), _constant(x, 0)
    for power in range(6, -1, -1):
        term = _constant(x, math.log(2) ** power / math.factorial(power))
        series = builder.fadd(builder.fmul(series, rest), term) if power < 6 else term
    # Beside 2²³, a whole number stands in the lowest bits. From there it goes into the exponent.
    integers = ir.VectorType(ir.IntType(32), x.type.count)
    bits = builder.bitcast(builder.fadd(whole, _constant(x, 2**23 + 127)), integers)
    return builder.fmul(series, builder.bitcast(builder.shl(bits, _constant(bits, 23)), x.type))
