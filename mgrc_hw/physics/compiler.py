"""How every Numba kernel in the package is compiled, and the vectors that the loop's kernel uses.

Numba vectorises a loop only where it can prove that arrays do not overlap, and never a look-up in
a table. A value that comes from `load` is `LANES` numbers, on which arithmetic works as on one.
LLVM turns that into whichever vector instructions the processor has.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
"""With fused multiply-adds, but no reordering: a state must not depend on where a chunk was cut."""
inlined = njit(inline="always", error_model="numpy", fastmath={"contract"})
borrowing = njit(forceinline=True, _nrt=False, error_model="numpy", fastmath={"contract"})
"""Inlined, and with no counting of references to arrays. It cannot make one."""
exact = njit(cache=True, nogil=True, error_model="numpy", fastmath=False)
"""With none: in chaos, one different rounding would give another machine another series."""

LANES = 32
"""`loop_kernel.respond` is written out for this many."""
_INT = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        each = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(each, LANES))


def _like(kind: Any, dtype: Any) -> Any:
    return _Lanes(dtype) if isinstance(kind, _Lanes) else dtype


def _shuffled(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(list(order)))


def _widened(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments in the result's type. A single number goes into every lane."""
    wanted, values = signature.return_type, []
    for value, kind in zip(arguments, signature.args, strict=True):
        if kind != wanted:
            value = context.cast(builder, value, kind, getattr(wanted, "dtype", wanted))
        if kind != wanted and isinstance(wanted, _Lanes):
            value = builder.insert_element(context.get_value_type(wanted)(None), value, _INT(0))
            value = _shuffled(builder, value, value, [0] * LANES)
        values.append(value)
    return values


def _arithmetic(real: str, whole: str, context: Any, builder: Any, *call: Any) -> Any:
    values = _widened(context, builder, *call)
    if call[0].return_type.dtype == types.int64:
        return getattr(builder, whole)(*values)
    return getattr(builder, real)(*values, flags=["contract"])


def _widest(first: Any, second: Any) -> Any:
    return next((kind for kind in (first, second) if isinstance(kind, _Lanes)), None)


for _operator, *_instructions in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", ""),
    (operator.lshift, "", "shl"),
    (operator.rshift, "", "ashr"),
):
    type_callable(_operator)(lambda context: _widest)
    for _kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(_operator, *_kinds)(partial(_arithmetic, *_instructions))


def _unary(build: Callable[[Any, Any, Any], Any], dtype: Any = types.float64) -> Any:
    """A function of a number or of lanes. `build` gets the builder, the value and its new type."""

    def typed(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return build(builder, arguments[0], context.get_value_type(signature.return_type))

        return _like(value, dtype)(value), generate

    return intrinsic(typed)


def _called(name: str, builder: Any, value: Any, kind: Any) -> Any:
    name = f"llvm.{name}.{f'v{LANES}' * isinstance(kind, ir.VectorType)}f64"
    return builder.call(
        get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), [value]
    )


fabs, floor, rint = (_unary(partial(_called, name)) for name in ("fabs", "floor", "rint"))
bits, from_bits = (_unary(ir.IRBuilder.bitcast, dtype) for dtype in (types.int64, types.float64))


@intrinsic
def clamp(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """NaN gives `low`."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        value, low, high = _widened(context, builder, *call)
        value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
        return builder.select(builder.fcmp_ordered("<", value, high), value, high)

    return value(value, low, high), generate


@intrinsic(prefer_literal=True)
def shifted(typing: Any, before: Any, lanes: Any, by: Any) -> Any:
    """In each lane, the number that is `by` lanes earlier. `by` must be written out."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = LANES - by.literal_value
        return _shuffled(builder, arguments[0], arguments[1], range(first, first + LANES))

    return lanes(before, lanes, by), generate


def _address(context: Any, builder: Any, kind: Any, place: Any, count: int) -> Any:
    """Of `count` numbers from (array, index) on. The array is taken as flat, and bounds
    are not checked."""
    first = builder.gep(context.make_array(kind)(context, builder, place[0]).data, [place[1]])
    return builder.bitcast(first, ir.VectorType(ir.DoubleType(), count).as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments, LANES), align=8)

    return _Lanes(types.float64)(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, arguments, LANES), align=8)

    return types.void(array, types.int64, value), generate


@intrinsic
def four_from(typing: Any, array: Any, at: Any) -> Any:
    """The four numbers from `at` on. For lanes, whole loads and a transposition beat a gather."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, place = arguments
        wide = isinstance(at, _Lanes)
        places = [builder.extract_element(place, _INT(k)) for k in range(LANES * wide)] or [place]
        rows = [
            builder.load(_address(context, builder, array, (values, p), 4), align=8) for p in places
        ]
        while len(rows) > 1:
            order = range(2 * rows[0].type.count)
            rows = [_shuffled(builder, rows[k], rows[k + 1], order) for k in range(0, len(rows), 2)]
        columns = [
            _shuffled(builder, rows[0], rows[0], range(k, 4 * LANES, 4))
            if wide
            else builder.extract_element(rows[0], _INT(k))
            for k in range(4)
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_like(at, types.float64), 4)(array, at), generate
