"""Short vectors for kernels, which add, subtract and multiply with vectors and numbers.

numba vectorises a loop only behind checks and remainders that cost more than our short loops do,
and never keeps a block of sums in registers. LLVM maps these types to whatever the CPU has.
Nothing here checks bounds: arrays are C-ordered and padded to whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils

SINGLES = 64
"""The length of a vector of float32: a comparison's result fills one integer."""
DOUBLES = 8
"""The length of a vector of float64: one cache line."""

_Function = Callable[..., Any]
_FUSABLE = ("contract",)


def _intrinsic(twin: _Function) -> Callable[[_Function], _Function]:
    """Define an operation by its LLVM code, and by a NumPy twin for `NUMBA_DISABLE_JIT=1`."""
    return lambda definition: twin if config.DISABLE_JIT else extending.intrinsic(definition)


def _lanes(array: Any, index: tuple[int, ...]) -> Any:
    return array[index[:-1]][index[-1] :][: _length(array)]


def _length(array: Any) -> int:
    return SINGLES if array.dtype == np.float32 else DOUBLES


def _bits(truths: Any) -> Any:
    return sum(1 << int(place) for place in np.flatnonzero(truths))


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        single = dtype == types.float32
        self.dtype = dtype
        element, count = (ir.FloatType(), SINGLES) if single else (ir.DoubleType(), DOUBLES)
        self.ir = ir.VectorType(element, count)
        super().__init__(name=f"Vector({dtype})")


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.ir)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    number = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(vector.ir(ir.Undefined), number, ir.IntType(32)(0))
    lanes = ir.VectorType(ir.IntType(32), vector.ir.count)(None)
    return builder.shuffle_vector(first, first, lanes)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = next(kind for kind in signature.args if isinstance(kind, _Vector))
    pairs = zip(values, signature.args, strict=True)
    return [_spread(context, builder, value, kind, vector) for value, kind in pairs]


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    indices = zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    index = [context.cast(builder, value, own, types.intp) for value, own in indices]
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(first, _Vector(kind.dtype).ir.as_pointer())


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, _Vector)), None)

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, *call), flags=_FUSABLE)

    extending.type_callable(operation)(lambda context: typer)
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        extending.lower_builtin(operation, *kinds)(generate)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}")
    _define(getattr(operator, f"i{_name}"), f"f{_name}")


@_intrinsic(lambda array, index: _lanes(array, index).copy())
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at `array[index]`."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=4)

    return _Vector(array.dtype)(array, index), generate


@_intrinsic(lambda array, index, vector: np.copyto(_lanes(array, index), vector))
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, index, _Vector(array.dtype)), generate


@_intrinsic(lambda array: np.zeros(_length(array), array.dtype))
def zeros(typing: Any, array: Any) -> Any:
    """Return the zero vector of an array's type."""
    vector = _Vector(array.dtype)
    return vector(array), lambda *call: vector.ir(None)


@_intrinsic(np.sum)
def total(typing: Any, vector: Any) -> Any:
    """Return the sum of a vector's entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, count = values[0], vector.ir.count
        while count := count // 2:
            halves = (
                builder.shuffle_vector(
                    value, value, ir.VectorType(ir.IntType(32), count)(list(lanes))
                )
                for lanes in (range(count), range(count, 2 * count))
            )
            value = builder.fadd(*halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@_intrinsic(np.abs)
def absolute(typing: Any, vector: Any) -> Any:
    """Return a vector with its sign bits cleared."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size, count = vector.dtype.bitwidth, vector.ir.count
        bits = ir.VectorType(ir.IntType(size), count)
        mask = bits([2 ** (size - 1) - 1] * count)
        cleared = builder.and_(builder.bitcast(values[0], bits), mask)
        return builder.bitcast(cleared, vector.ir)

    return vector(vector), generate


@_intrinsic(lambda left, right: _bits(left < right))
def below(typing: Any, left: Any, right: Any) -> Any:
    """Return a bit for each place where `left < right`."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        truths = builder.fcmp_ordered("<", *_operands(context, builder, *call))
        return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), ir.IntType(64))

    return types.int64(left, right), generate


@_intrinsic(lambda left, right, then, otherwise: np.where(left < right, then, otherwise))
def where_below(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` where `left < right`, and `otherwise` elsewhere."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        left, right, then, otherwise = _operands(context, builder, *call)
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return left(left, right, then, otherwise), generate


@_intrinsic(lambda bits: int(bits & -bits).bit_length() - 1)
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


def padded(array: Any, width: int, kind: type = np.float64) -> Any:
    """Return a copy with zero columns added, up to whole vectors of at least `width`."""
    lanes = SINGLES if kind is np.float32 else DOUBLES
    copy: Any = np.zeros((len(array), width + -width % lanes), kind)
    copy[:, : array.shape[1]] = array
    return copy
