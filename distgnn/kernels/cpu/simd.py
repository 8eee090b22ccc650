"""Explicit vectors for numba, as portable LLVM IR.

The auto-vectoriser cannot keep a row's sum in registers across an outer loop, and that is most
of the speed of the sparse and table kernels. These take raw pointers, which numba neither
reference-counts nor checks for negative indices. `lanes` must be a constant multiple of 8.

Write results with `store` or through the array. In a parallel function, numba takes an assignment
through a pointer that is not read again for dead code, and drops it.
"""

from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_INT = ir.IntType(32)
HAS_512_BITS = bool(binding.get_host_cpu_features().get("avx512f"))


class Vector(types.Type):
    """Held as parts of 8 or 16 lanes, since LLVM splits a vector of, say, 40 into scalars."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.part = 16 if HAS_512_BITS and dtype.bitwidth == 32 and lanes % 16 == 0 else 8
        self.dtype, self.parts = dtype, range(lanes // self.part)
        self.suffix = f"v{self.part}f{dtype.bitwidth}"
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        part = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.part)
        super().__init__(manager, vector, ir.ArrayType(part, len(vector.parts)))


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **flags)


def _splat(builder: Any, value: Any, size: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, size)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, size)(None))


def _access(builder: Any, kind: Any, base: Any, offset: Any, count: Any, part: int) -> list[Any]:
    """The address, alignment and mask of one part."""
    start, size = builder.bitcast(builder.gep(base, [offset]), kind.as_pointer()), kind.count
    lanes = ir.VectorType(_INT, size)([_INT(part * size + lane) for lane in range(size)])
    mask = builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(count, _INT), size))
    return [builder.gep(start, [_INT(part)]), _INT(4), mask]


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The first element of a C-ordered array, which the caller must keep alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


@intrinsic(prefer_literal=True)
def scratch(_: Any, number_class: Any, size: Any) -> Any:
    """Room on the stack for a constant number of values."""
    dtype = number_class.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(dtype), size.literal_value)

    return types.CPointer(dtype)(number_class, size), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, lanes: Any) -> Any:
    vector = Vector(like.dtype, lanes.literal_value)
    return vector(like, lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic(prefer_literal=True)
def load(_: Any, base: Any, offset: Any, lanes: Any, count: Any) -> Any:
    """`count` values from `base + offset`, padded with zeros. Free of masks if count is `lanes`."""
    vector = Vector(base.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = context.get_value_type(vector).element, f"llvm.masked.load.{vector.suffix}.p0"
        places = (_access(builder, kind, args[0], args[1], args[3], part) for part in vector.parts)
        parts = [_call(builder, name, kind, [*place, kind(None)]) for place in places]
        return cgutils.pack_array(builder, parts)

    return vector(base, types.intp, lanes, types.intp), emit


@intrinsic
def store(_: Any, base: Any, offset: Any, vector: Any, count: Any) -> Any:
    """Write the first `count` lanes to `base + offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, count = f"llvm.masked.store.{vector.suffix}.p0", args[3]
        for part, value in enumerate(cgutils.unpack_tuple(builder, args[2])):
            place = _access(builder, value.type, args[0], args[1], count, part)
            if HAS_512_BITS:
                _call(builder, name, ir.VoidType(), [value, *place])
                continue
            # AVX2's masked store is microcode on AMD processors, so only a last part takes it.
            start, end = count.type(part * vector.part), count.type((part + 1) * vector.part)
            with builder.if_else(builder.icmp_signed(">=", count, end)) as (whole, short):
                with whole:
                    builder.store(value, place[0], align=4)
                with short, builder.if_then(builder.icmp_signed(">", count, start)):
                    _call(builder, name, ir.VoidType(), [value, *place])

    return types.void(base, types.intp, vector, types.intp), emit


@intrinsic
def fma(_: Any, factor: Any, vector: Any, addend: Any) -> Any:
    """factor * vector + addend, where `factor` is a scalar or a vector."""
    scalar = not isinstance(factor, Vector)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rights, addends = (cgutils.unpack_tuple(builder, arg) for arg in args[1:])
        lefts = (
            [_splat(builder, args[0], vector.part)] * len(rights)
            if scalar
            else cgutils.unpack_tuple(builder, args[0])
        )
        parts = [
            _call(builder, f"llvm.fmuladd.{vector.suffix}", operands[0].type, list(operands))
            for operands in zip(lefts, rights, addends, strict=True)
        ]
        return cgutils.pack_array(builder, parts)

    return vector(vector.dtype if scalar else vector, vector, vector), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0]))
        kind, name = lanes.type.element, f"llvm.vector.reduce.fadd.{vector.suffix}"
        return _call(builder, name, kind, [kind(-0.0), lanes], fastmath=("reassoc",))

    return vector.dtype(vector), emit


@intrinsic
def prefetch(_: Any, base: Any, offset: Any) -> Any:
    """Start fetching the cache line at `base + offset`. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(base, types.intp), emit
