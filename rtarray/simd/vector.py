"""Sixteen floats, real or complex, as one value inside Numba kernels.

Kernels do the same small matrix algebra at every frequency. Written on these values they read
like scalar equations, and LLVM maps them onto whatever vector unit there is (NEON, AVX2, AVX-512).

`load` and `store` move the LANES elements that start at an index of a C-contiguous float32 or
complex64 array, or the one element of a SPLIT array. They check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16
# Complex lanes with the real and imaginary parts apart, so that loading needs no shuffle.
SPLIT = np.dtype([("real", np.float32, LANES), ("imag", np.float32, LANES)])

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_FLAGS = ("contract", "nsz")

intrinsic: Callable[[Any], Any] = numba.extending.intrinsic


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, which a vector load then never straddles."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray, dtype: type) -> np.ndarray:
    out = aligned(array.shape, dtype)
    out[:] = array
    return out


class _Lanes(types.Type):
    def __init__(self, parts: int) -> None:
        self.parts = parts
        super().__init__(f"Lanes{parts}")


_REAL, _COMPLEX = _Lanes(1), _Lanes(2)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(_FLOATS, kind.parts))  # type: ignore[no-untyped-call]


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = [int(index) for index in order]
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _unpack(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """The vector of a real value or the two of a complex one. A scalar fills every lane."""
    if isinstance(kind, _Lanes):
        return [builder.extract_value(value, part) for part in range(kind.parts)]
    if isinstance(kind, types.Complex):
        parts = [builder.extract_value(value, part) for part in range(2)]
        return [_unpack(context, builder, kind.underlying_float, part)[0] for part in parts]
    scalar = context.cast(builder, value, kind, types.float32)
    vector = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return [shuffle(builder, vector, vector, [0] * LANES)]


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v16f32")
    return builder.call(function, vectors)


def _define(function: Any, arity: int, emit: Callable[..., list[Any]], result: Any = None) -> Any:
    """Make `function` work on lanes. `emit` takes a builder and each argument's vectors."""

    def typed(*kinds: Any) -> Any:
        if not all(isinstance(kind, _Lanes | types.Number) for kind in kinds):
            return None
        if not any(isinstance(kind, _Lanes) for kind in kinds):
            return None
        is_complex = any(kind == _COMPLEX or isinstance(kind, types.Complex) for kind in kinds)
        return result or (_COMPLEX if is_complex else _REAL)

    def lowered(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        parts = emit(builder, *(_unpack(context, builder, *pair) for pair in pairs))
        return cgutils.pack_array(builder, parts)

    typer = (lambda a: typed(a)) if arity == 1 else (lambda a, b: typed(a, b))
    type_callable(function)(lambda context: typer)  # type: ignore[no-untyped-call]
    mixed = [(_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)]
    for kinds in [(_Lanes,)] if arity == 1 else mixed:
        lower_builtin(function, *kinds)(lowered)
    return function


def _primitive(arity: int, result: Any = None) -> Callable[[Callable[..., list[Any]]], Any]:
    """Decorates an emitter; the name it leaves is for use inside kernels only."""
    return lambda emit: _define(emit, arity, emit, result)


def _add(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    sums = [builder.fadd(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=False)]
    return sums + max(a, b, key=len)[len(sums) :]


def _negate(builder: Any, a: list[Any]) -> list[Any]:
    return [builder.fneg(x, flags=_FLAGS) for x in a]


def _subtract(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return _add(builder, a, _negate(builder, b))


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    terms = [builder.fmul(x, y, flags=_FLAGS) for x in a for y in b]
    if len(terms) < 4:
        return terms
    return _add(builder, terms[:2], [builder.fneg(terms[3], flags=_FLAGS), terms[2]])


def _divide(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    (divisor,) = b
    return [builder.fdiv(x, divisor, flags=("arcp",)) for x in a]


def _exceeds(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    """A comparison gives one where it holds and zero elsewhere."""
    return [builder.uitofp(builder.fcmp_ordered(">", a[0], b[0]), _FLOATS)]


for _operators, _emit in [
    ((operator.add, operator.iadd), _add),
    ((operator.sub, operator.isub), _subtract),
    ((operator.mul, operator.imul), _multiply),
    ((operator.truediv, operator.itruediv), _divide),
    ((operator.gt,), _exceeds),
]:
    for _operator in _operators:
        _define(_operator, 2, _emit)
_define(operator.neg, 1, _negate)
_define(abs, 1, lambda builder, a: [_call(builder, "fabs", *a)])


@_primitive(1)
def conj(builder: Any, a: list[Any]) -> list[Any]:
    return [a[0], *_negate(builder, a[1:])]


@_primitive(1, _REAL)
def real(builder: Any, a: list[Any]) -> list[Any]:
    return a[:1]


@_primitive(1, _REAL)
def imag(builder: Any, a: list[Any]) -> list[Any]:
    return a[1:]


@_primitive(2, _COMPLEX)
def cartesian(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return [*a, *b]


@_primitive(1, _REAL)
def power(builder: Any, a: list[Any]) -> list[Any]:
    """The squared magnitude of a complex value."""
    return _add(builder, *(_multiply(builder, [x], [x]) for x in a))


@_primitive(1)
def sqrt(builder: Any, a: list[Any]) -> list[Any]:
    return [_call(builder, "sqrt", *a)]


@_primitive(1)
def nearest(builder: Any, a: list[Any]) -> list[Any]:
    """The nearest whole number."""
    return [_call(builder, "rint", *a)]


@_primitive(2)
def larger(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    """The larger of two values; the second if the first is NaN."""
    return [builder.select(builder.fcmp_ordered(">", a[0], b[0]), a[0], b[0])]


@_primitive(2)
def smaller(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return [builder.select(builder.fcmp_ordered("<", a[0], b[0]), a[0], b[0])]


@_primitive(1)
def two_to(builder: Any, a: list[Any]) -> list[Any]:
    """Two to a whole power from -126 to 127."""
    exponent = builder.add(builder.fptosi(a[0], _INTS), _INTS([127] * LANES))
    return [builder.bitcast(builder.shl(exponent, _INTS([23] * LANES)), _FLOATS)]


@_primitive(1)
def octave(builder: Any, a: list[Any]) -> list[Any]:
    """The floor of the base-2 logarithm of a positive, normal value."""
    exponent = builder.lshr(builder.bitcast(a[0], _INTS), _INTS([23] * LANES))
    return [builder.sitofp(builder.sub(exponent, _INTS([127] * LANES)), _FLOATS)]


def picker(order: Any) -> Any:
    """A function of two values that takes these of their lanes, counted on through the second."""

    def pick(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        return [shuffle(builder, x, y, order) for x, y in zip(a, b, strict=True)]

    return _define(pick, 2, pick)


@intrinsic
def fill(typing: Any, scalar: Any) -> Any:
    """A real or complex number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _unpack(context, builder, scalar, values[0]))

    return (_COMPLEX if isinstance(scalar, types.Complex) else _REAL)(scalar), emit


def _reduction(combine: Callable[..., list[Any]]) -> Any:
    def reduce(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            (vector,) = _unpack(context, builder, value, values[0])
            for step in (8, 4, 2, 1):
                swapped = shuffle(builder, vector, vector, np.arange(LANES) ^ step)
                (vector,) = combine(builder, [vector], [swapped])
            return builder.extract_element(vector, ir.IntType(32)(0))

        return types.float32(value), emit

    return intrinsic(reduce)


total, peak = _reduction(_add), _reduction(larger)


def _address(context: Any, builder: Any, kinds: Any, values: Any, width: int) -> Any:
    """A pointer to `width` floats at an index of an array."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(pointer, ir.VectorType(ir.FloatType(), width).as_pointer())


def _held(array: Any, index: Any) -> _Lanes:
    """What an array holds."""
    known = (types.float32, types.complex64, numba.from_dtype(SPLIT))
    if array.layout != "C" or array.dtype not in known or array.ndim != len(index):
        raise numba.TypingError(f"no lanes at {index} of {array}")
    return _REAL if array.dtype == types.float32 else _COMPLEX


def _order(dtype: Any) -> np.ndarray:
    """Where in memory each float of each part lies, (parts, LANES)."""
    if dtype == types.complex64:
        return np.arange(2 * LANES).reshape(LANES, 2).T
    return np.arange(LANES if dtype == types.float32 else 2 * LANES).reshape(-1, LANES)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = _order(array.dtype)
        whole = builder.load(
            _address(context, builder, signature.args, values, order.size), align=1
        )
        return cgutils.pack_array(builder, [shuffle(builder, whole, whole, row) for row in order])

    return _held(array, index)(array, index), emit


def fetch(builder: Any, pointer: Any) -> None:
    """Emit a hint that brings a cache line as near as the second level."""
    word, byte = ir.IntType(32), ir.IntType(8).as_pointer()
    signature = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, byte), word(0), word(2), word(1)])


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching what `load` would give. The index may lie beyond the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature.args, values, LANES)
        for part in range(_held(array, index).parts):
            fetch(builder, builder.gep(pointer, [ir.IntType(32)(part)]))
        return context.get_dummy_value()

    return types.none(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order, parts = _order(array.dtype), _unpack(context, builder, value, values[2])
        whole = shuffle(builder, parts[0], parts[-1], np.argsort(order.ravel()))
        builder.store(
            whole, _address(context, builder, signature.args, values, order.size), align=4
        )
        return context.get_dummy_value()

    if value != _held(array, index):
        raise numba.TypingError(f"cannot store {value} in {array}")
    return types.none(array, index, value), emit
