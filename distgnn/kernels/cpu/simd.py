"""Explicit vectors for numba, as portable LLVM IR.

The auto-vectoriser cannot keep a row's sum in registers across an outer loop, and that is most
of the speed of the sparse and table kernels. These take raw pointers, which numba neither
reference-counts nor checks for negative indices. `lanes` must be a constant.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}f{self.dtype.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **flags)


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))


def _address(context: Any, builder: Any, base: Any, offset: Any, vector: Vector) -> Any:
    return builder.bitcast(builder.gep(base, [offset]), context.get_value_type(vector).as_pointer())


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    positions = ir.VectorType(_INT, lanes)([_INT(lane) for lane in range(lanes)])
    return builder.icmp_signed("<", positions, _splat(builder, builder.trunc(count, _INT), lanes))


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The first element of a C-ordered array, which the caller must keep alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, lanes: Any) -> Any:
    vector = Vector(like.dtype, lanes.literal_value)
    return vector(like, lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic(prefer_literal=True)
def load(_: Any, base: Any, offset: Any, lanes: Any, count: Any) -> Any:
    """`count` values from `base + offset`, padded with zeros. Free of masks if count is `lanes`."""
    vector = Vector(base.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        address = _address(context, builder, args[0], args[1], vector)
        mask = _first_lanes(builder, args[3], vector.lanes)
        name = f"llvm.masked.load.{vector.suffix}.p0"
        return _call(builder, name, kind, [address, _INT(4), mask, kind(None)])

    return vector(base, types.intp, lanes, types.intp), emit


@intrinsic
def store(_: Any, base: Any, offset: Any, vector: Any, count: Any) -> Any:
    """Write the first `count` lanes to `base + offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, args[0], args[1], vector)
        mask = _first_lanes(builder, args[3], vector.lanes)
        name = f"llvm.masked.store.{vector.suffix}.p0"
        _call(builder, name, ir.VoidType(), [args[2], address, _INT(4), mask])

    return types.void(base, types.intp, vector, types.intp), emit


@intrinsic
def fma(_: Any, factor: Any, vector: Any, addend: Any) -> Any:
    """factor * vector + addend, where `factor` is a scalar or a vector."""
    scalar = not isinstance(factor, Vector)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _splat(builder, args[0], vector.lanes) if scalar else args[0]
        return _call(builder, f"llvm.fmuladd.{vector.suffix}", left.type, [left, *args[1:]])

    return vector(vector.dtype if scalar else vector, vector, vector), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = args[0].type.element, f"llvm.vector.reduce.fadd.{vector.suffix}"
        return _call(builder, name, kind, [kind(-0.0), args[0]], fastmath=("reassoc",))

    return vector.dtype(vector), emit


@intrinsic
def prefetch(_: Any, base: Any, offset: Any) -> Any:
    """Start fetching the cache line at `base + offset`. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(base, types.intp), emit
