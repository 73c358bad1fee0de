"""Sixteen single-precision numbers as one value in a kernel.

numba vectorises simple loops, but keeps their sums in memory. These stay in registers, and LLVM maps them
to whichever vector instructions the processor has. Each lane is computed alone, in the order written.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

WIDTH = 16
_intrinsic: Callable[..., Any] = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _operation(result: Any, *arguments: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    """What an intrinsic returns: its signature, and a function that writes its instructions."""
    return result(*arguments), lambda context, builder, signature, values: emit(builder, *values)


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, values)

    return emit


def _is_plain(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """`WIDTH` values from position `at` of the flattened array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4, typ=_VECTOR)

    return (_LANES(array, types.int64), emit) if _is_plain(array) else None


@_intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return (types.void(array, types.int64, _LANES), emit) if _is_plain(array) and array.mutable else None


@_intrinsic
def repeat(_: Any, value: Any) -> Any:
    """One value in every lane."""
    return _operation(_LANES, types.float32, emit=_repeat)


@_intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return _operation(_LANES, _LANES, _LANES, emit=ir.IRBuilder.fsub)


@_intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _operation(_LANES, _LANES, emit=_call("fabs"))


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return _operation(_LANES, _LANES, _LANES, _LANES, emit=_call("fmuladd"))
