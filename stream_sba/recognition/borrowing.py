"""References that kernels use without counting them. Python must keep what they refer to alive.

A stream's state is some seventy arrays. Counting a reference to each, with atomic instructions, at every call and for
every slice, would take longer than a frame of motion does.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """Arguments that numba has unpacked once and for all."""


structref.define_proxy(Box, _BoxType, ["arguments"])


@_intrinsic
def borrowed(_: Any, values: Any) -> Any:
    """Nested tuples, with each array in them turned into a view that owns nothing."""

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = cgutils.get_null_value(array.meminfo.type)
            return array._getvalue()
        for i, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            value = builder.insert_value(value, strip(context, builder, member, builder.extract_value(value, i)), i)
        return value

    return values(values), lambda context, builder, _, args: strip(context, builder, values, args[0])


@_intrinsic
def address_of(_: Any, box: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(cgutils.create_struct_proxy(box)(context, builder, args[0]).meminfo, cgutils.intp_t)

    return types.intp(box), generate


@_intrinsic
def box_at(_: Any, address: Any, like: Any) -> Any:
    """The box at an `address`, which must be of the same type as another."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        box = cgutils.create_struct_proxy(like)(context, builder)
        box.meminfo = builder.inttoptr(args[0], box.meminfo.type)
        context.nrt.incref(builder, like, box._getvalue())
        return box._getvalue()

    return like(types.intp, like), generate
