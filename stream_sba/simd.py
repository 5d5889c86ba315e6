"""Short vectors for kernels.

LLVM vectorizes long loops by itself, but it will not keep a row of sums in registers across an outer loop, which is
what adding up leaves, histograms and small matrix products needs. These vectors are LLVM's own, so they compile to
whatever the processor has. They support `+`, `-` and `*`. Offsets count elements of a C-contiguous array as if it
were flat, and nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), context.get_value_type(vector).as_pointer())


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


@_intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[offset : offset + lanes]`, where `lanes` is a constant."""
    if array.layout != "C" or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, types.intp, lanes), generate


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`array.flat[offset : offset + lanes] = vector`."""
    if array.layout != "C" or array.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return types.none(array, types.intp, vector), generate


@_intrinsic
def gather(_: Any, array: Any, indices: Any, offset: Any, lanes: Any) -> Any:
    """`array[indices.flat[offset : offset + lanes]]`, by single loads: the instruction for it is slower on AMD."""
    if array.layout != "C" or indices.layout != "C" or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, places = (context.make_array(signature.args[i])(context, builder, args[i]).data for i in (0, 1))
        out, whole = context.get_value_type(vector)(ir.Undefined), args[2].type
        for lane in range(vector.lanes):
            place = builder.zext(builder.load(builder.gep(places, [builder.add(args[2], whole(lane))])), whole)
            out = builder.insert_element(out, builder.load(builder.gep(values, [place])), ir.IntType(32)(lane))
        return out

    return vector(array, indices, types.intp, lanes), generate


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, word = _address(context, builder, signature, args, types.int8), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, at every level, as data

    return types.none(array, types.intp), generate


@_intrinsic
def above(_: Any, a: Any, b: Any) -> Any:
    """A bit for each float lane in which `a` is greater than `b`. The first lane's is the lowest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(a.lanes)), ir.IntType(64))

    return types.int64(a, b), generate


@_intrinsic
def fill(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(value, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), args[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * vector.lanes)

    return vector(value, lanes), generate


@_intrinsic
def widen(_: Any, vector: Any) -> Any:
    """int8 lanes as int16."""
    wide = Vector(types.int16, vector.lanes)
    return wide(vector), lambda context, builder, _, args: builder.sext(args[0], context.get_value_type(wide))


@_intrinsic
def floats(_: Any, vector: Any) -> Any:
    """Signed integer lanes as float32."""
    real = Vector(types.float32, vector.lanes)
    return real(vector), lambda context, builder, _, args: builder.sitofp(args[0], context.get_value_type(real))


@_intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """The maximum of each float lane."""
    return a(a, b), lambda context, builder, _, args: builder.select(builder.fcmp_ordered(">", *args), *args)


def _folded(builder: Any, value: Any, lanes: int, combine: Callable[[Any, Any], Any]) -> Any:
    while lanes := lanes // 2:
        both = list(range(2 * lanes))
        value = combine(_shuffle(builder, value, both[:lanes]), _shuffle(builder, value, both[lanes:]))
    return builder.extract_element(value, ir.IntType(32)(0))


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a power of two of float lanes."""
    return vector.dtype(vector), lambda _, builder, __, args: _folded(builder, args[0], vector.lanes, builder.fadd)


@_intrinsic
def top(_: Any, vector: Any) -> Any:
    """The maximum of a power of two of float lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _folded(
            builder, args[0], vector.lanes, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
        )

    return vector.dtype(vector), generate


def _define(name: str) -> None:
    @_intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        instruction = f"f{name}" if isinstance(a.dtype, types.Float) else name
        return a(a, b), lambda context, builder, _, args: getattr(builder, instruction)(*args)

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants the signature of the lambda below
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None

    overload(getattr(operator, name))(choose)
    overload(getattr(operator, f"i{name}"))(choose)


for _name in ("add", "sub", "mul"):
    _define(_name)
