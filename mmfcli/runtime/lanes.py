"""A number type for compiled code that holds eight floats, one a *lane*, and works on all of them at once.

Small dense problems are too short for the compiler to vectorize. With one problem in each lane, the plain scalar
formulas fill the processor's vector registers. Lanes take `+ - * /`, `abs`, `min`, `max`, `sqrt` and `copysign`, also
with a plain number, and `x[lane]` reads one. A comparison gives a mask, for `&`, `|`, `where` and `any_lane`. Those two
also take plain booleans, so that one function can serve both kinds of number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from mmfcli.runtime.arrays import Int

LANES = 8
BYTES = 8 * LANES

Lanes: TypeAlias = Any
Number: TypeAlias = Any  # a float, or lanes
LaneArray: TypeAlias = Any  # an array whose entries are lanes
Numbers: TypeAlias = Any  # an array of floats, or of lanes

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_WORD = ir.IntType(32)
# Products and sums may be fused and regrouped, as in all compiled code.
_FAST = ("reassoc", "contract", "nsz")


class _LanesType(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return context.can_convert(other, types.float64) if isinstance(other, types.Number) else None


class _MaskType(types.Type):
    pass


_lanes = _LanesType("lanes")
_mask = _MaskType("mask")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_MaskType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), LANES))
)


@lower_cast(types.Number, _LanesType)
def _in_every_lane(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(_VECTOR(None), number, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, LANES)(None))


def _define(function: Any, emit: Callable[..., Any], count: int, operand: Any = _lanes, result: Any = _lanes) -> None:
    """Let `function` take `count` operands, of which one may be a plain number. `emit` writes its instructions."""

    def of_two(x: Any, y: Any) -> Any:
        return result if operand in (x, y) else None

    def of_one(x: Any) -> Any:
        return result if x == operand else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, value, kind, operand) for value, kind in operands))

    type_callable(function)(lambda context: of_one if count == 1 else of_two)
    own = type(operand)
    for kinds in [(own,)] if count == 1 else [(own, own), (own, types.Number), (types.Number, own)]:
        lower_builtin(function, *kinds)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands, flags=_FAST)


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), operands)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.fcmp_ordered(sign, x, y)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(sign, x, y), x, y)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction(_code), 2)
    _define(getattr(operator, "i" + _name), _instruction(_code), 2)
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_code), 2, result=_mask)
_define(operator.neg, _instruction("fneg"), 1)
_define(abs, _llvm_function("fabs"), 1)
_define(math.sqrt, _llvm_function("sqrt"), 1)
_define(math.copysign, _llvm_function("copysign"), 2)
_define(min, _choice("<"), 2)
_define(max, _choice(">"), 2)
_define(operator.and_, lambda builder, x, y: builder.and_(x, y), 2, _mask, _mask)
_define(operator.or_, lambda builder, x, y: builder.or_(x, y), 2, _mask, _mask)


@type_callable(operator.getitem)
def _type_of_one_lane(context: Any) -> Any:
    return lambda x, lane: types.float64 if x == _lanes and isinstance(lane, types.Integer) else None


@lower_builtin(operator.getitem, _LanesType, types.Integer)
def _one_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def _where(context: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where the condition holds, and `other` in the rest."""
    kind = _lanes if condition == _mask else types.float64
    return kind(condition, kind, kind), lambda context, builder, signature, values: builder.select(*values)


def _in_lanes(context: Any, value: Any) -> Any:
    """The number in every lane."""
    return _lanes(_lanes), lambda context, builder, signature, values: values[0]


def _lanes_at(context: Any, array: Any, first: Any) -> Any:
    """`LANES` entries of a contiguous vector, from `first` on. They must all be there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer()), align=8)

    return (_lanes(array, types.intp), emit) if array.layout == "C" and array.dtype == types.float64 else None


def _zero_like(context: Any, array: Any) -> Any:
    """A zero of the kind that the array holds."""
    return array.dtype(array), lambda context, builder, signature, values: context.get_constant_null(array.dtype)


def _any_lane(context: Any, condition: Any) -> Any:
    """Whether the condition holds in any lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(LANES if condition == _mask else 1)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(condition), emit


def _view(array: Any, result: Any) -> Any:
    """The same memory as another array type. Floats have one axis more than lanes, the last."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        target = context.make_array(result)(context, builder)
        shape = [*cgutils.unpack_tuple(builder, source.shape), cgutils.intp_t(LANES)][: result.ndim]
        strides = [*cgutils.unpack_tuple(builder, source.strides), cgutils.intp_t(8)][: result.ndim]
        data = builder.bitcast(source.data, target.data.type)
        size = BYTES if result.dtype == _lanes else 8
        context.populate_array(target, data=data, shape=shape, strides=strides, itemsize=size, meminfo=source.meminfo)
        if context.enable_nrt:
            context.nrt.incref(builder, result, target._getvalue())
        return target._getvalue()

    return result(array), emit


def _as_lanes(context: Any, array: Any) -> Any:
    """A view of a C-ordered array of floats whose last axis has the length `LANES`."""
    if array.layout == "C" and array.dtype == types.float64:
        return _view(array, types.Array(_lanes, array.ndim - 1, "C", aligned=False))
    return None


def _as_numbers(context: Any, array: Any) -> Any:
    """A vector as it is, or `LANES` columns as a vector of lanes."""
    return _view(array, array) if array.ndim == 1 else _as_lanes(context, array)


def _by_lane(context: Any, array: Any) -> Any:
    """A view of an array of lanes as floats, in which the last index is the lane."""
    return _view(array, types.Array(types.float64, array.ndim + 1, array.layout))


where: Any = intrinsic(_where)
in_lanes: Any = intrinsic(_in_lanes)
lanes_at: Any = intrinsic(_lanes_at)
zero_like: Any = intrinsic(_zero_like)
any_lane: Any = intrinsic(_any_lane)
as_lanes: Any = intrinsic(_as_lanes)
as_numbers: Any = intrinsic(_as_numbers)
by_lane: Any = intrinsic(_by_lane)


@register_jitable
def zero_lanes(shape: tuple[Int, ...]) -> LaneArray:
    """An array of lanes. None of them straddles two cache lines, which would halve the speed."""
    count = LANES
    for length in shape:
        count *= length
    floats = np.zeros(count + LANES)
    first = -np.int64(floats.ctypes.data) % BYTES // 8
    return as_lanes(floats[first : first + count].reshape(shape + (LANES,)))  # noqa: RUF005  (Numba cannot unpack)
