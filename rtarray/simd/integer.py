"""Products of 8-bit matrices, by the dot-product instructions where the machine has them.

LLVM does not find these in plain loops. Every form gives the same sums, exactly.
"""

from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from rtarray.simd.vector import LANES, fetch, intrinsic, shuffle

GROUP = 4  # inputs that a step takes
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_SUMS = ir.VectorType(_I32, LANES)

# Takes a builder, GROUP lines of a panel as one vector, a pointer to each row's GROUP inputs, and
# each row's sums. Gives the new sums.
type Step = Callable[[Any, Any, Sequence[Any], Sequence[Any]], list[Any]]


class Form(NamedTuple):
    feature: str  # that it needs, by LLVM's name
    dtype: type  # in which the inputs are held
    zero: int  # how zero is held
    most_rows: int  # whose sums the registers hold
    step: Step


def _repeated(builder: Any, inputs: Any, first: int, kind: Any, whole: Any) -> Any:
    """The `kind` that lies `first` of them after the pointer `inputs`, all through a vector."""
    value = builder.load(builder.gep(builder.bitcast(inputs, kind.as_pointer()), [_I64(first)]))
    vector = builder.insert_element(ir.VectorType(kind, LANES)(ir.Undefined), value, _I32(0))
    return builder.bitcast(shuffle(builder, vector, vector, [0] * LANES), whole)


def _by_register(builder: Any, name: str, lanes: int, *operands: Any) -> Any:
    """An instruction that gives `lanes` sums, on as many parts of the operands as make LANES."""
    results = []
    for part in range(LANES // lanes):
        spans = [np.split(np.arange(o.type.count), LANES // lanes)[part] for o in operands]
        pieces = [shuffle(builder, o, o, span) for o, span in zip(operands, spans, strict=True)]
        signature = ir.FunctionType(ir.VectorType(_I32, lanes), [piece.type for piece in pieces])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        results.append(builder.call(function, pieces))
    while len(results) > 1:
        order = range(2 * results[0].type.count)
        results = [shuffle(builder, a, b, order) for a, b in batched(results, 2, strict=True)]
    return results[0]


def _in_fours(name: str, lanes: int) -> Step:
    def step(builder: Any, weights: Any, inputs: Sequence[Any], sums: Sequence[Any]) -> list[Any]:
        by_output = np.arange(GROUP * LANES).reshape(GROUP, LANES).T.ravel()
        weights = shuffle(builder, weights, weights, by_output)
        fours = [_repeated(builder, row, 0, _I32, weights.type) for row in inputs]
        pairs = zip(sums, fours, strict=True)
        return [_by_register(builder, name, lanes, summed, four, weights) for summed, four in pairs]

    return step


def _in_pairs(builder: Any, weights: Any, inputs: Sequence[Any], sums: Sequence[Any]) -> list[Any]:
    """AVX2's own product of bytes saturates, and this one of 16 bits is as fast."""
    sums, wide = list(sums), ir.VectorType(_I16, 2 * LANES)
    for pair, rows in enumerate(np.arange(GROUP * LANES).reshape(-1, 2, LANES)):
        two = builder.sext(shuffle(builder, weights, weights, rows.T.ravel()), wide)
        for k, row in enumerate(inputs):
            given = _repeated(builder, row, pair, _I32, wide)
            product = _by_register(builder, "llvm.x86.avx2.pmadd.wd", 8, given, two)
            sums[k] = builder.add(sums[k], product)
    return sums


def _singly(builder: Any, weights: Any, inputs: Sequence[Any], sums: Sequence[Any]) -> list[Any]:
    """Two products fit in 16 bits, as no input is -128."""
    sums, narrow, wide = list(sums), ir.VectorType(_I8, LANES), ir.VectorType(_I16, LANES)
    lines = np.arange(GROUP * LANES).reshape(GROUP, LANES)
    for first in range(0, GROUP, 2):
        for k, row in enumerate(inputs):
            products = [
                builder.mul(
                    builder.sext(_repeated(builder, row, i, _I8, narrow), wide),
                    builder.sext(shuffle(builder, weights, weights, lines[i]), wide),
                )
                for i in (first, first + 1)
            ]
            sums[k] = builder.add(sums[k], builder.sext(builder.add(*products), _SUMS))
    return sums


FORMS = (  # the best first
    Form("avx512vnni", np.uint8, 128, 12, _in_fours("llvm.x86.avx512.vpdpbusd.512", 16)),
    Form("avxvnni", np.uint8, 128, 4, _in_fours("llvm.x86.avx512.vpdpbusd.256", 8)),
    Form("avx2", np.int16, 0, 6, _in_pairs),
    Form("dotprod", np.int8, 0, 6, _in_fours("llvm.aarch64.neon.sdot.v4i32.v16i8", 4)),
    Form("", np.int8, 0, 4, _singly),
)


def usable_forms() -> list[Form]:
    """On the machine that Numba compiles for."""
    features = getattr(config, "CPU_FEATURES", None)
    features = get_host_cpu_features() if features is None else features
    return [f for f in FORMS if not f.feature or f"+{f.feature}" in features.split(",")]


def _tile(builder: Any, form: Form, x: Any, panel: Any, out: Any, first: Any, rows: int) -> None:
    """Emit the products of `rows` rows, from `first` on."""
    size = builder.extract_value(x.shape, 1)
    numbers = [builder.add(first, _I64(k)) for k in range(rows)]
    starts = [builder.gep(x.data, [builder.mul(number, size)]) for number in numbers]
    # Where zero is not held as zero, a row of zeros shows what to take off.
    zeros = [cgutils.alloca_once_value(builder, ir.ArrayType(_I8, GROUP)([form.zero] * GROUP))]
    zeros = zeros if form.zero else []
    slots = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in starts + zeros]
    lines = ir.VectorType(_I8, GROUP * LANES).as_pointer()
    with cgutils.for_range_slice(builder, _I64(0), size, _I64(GROUP)) as (i, _):
        at = builder.gep(panel.data, [builder.mul(i, _I64(LANES))])
        fetch(builder, builder.gep(at, [panel.nitems]))
        weights = builder.load(builder.bitcast(at, lines), align=1)
        inputs = [builder.gep(start, [i]) for start in starts] + zeros
        sums = form.step(builder, weights, inputs, [builder.load(slot) for slot in slots])
        for slot, summed in zip(slots, sums, strict=True):
            builder.store(summed, slot)
    offset = builder.load(slots[-1]) if zeros else _SUMS(None)
    for number, slot in zip(numbers, slots, strict=False):
        floats = builder.sitofp(
            builder.sub(builder.load(slot), offset), ir.VectorType(ir.FloatType(), LANES)
        )
        at = builder.gep(out.data, [builder.mul(number, _I64(LANES))])
        builder.store(floats, builder.bitcast(at, floats.type.as_pointer()), align=4)


def products_in(form: Form) -> Any:
    """For kernels: `products(x, panel, out)`, which checks no bounds.

    x is (rows, inputs) as the form holds them, from -127 to 127; panel is int8 (inputs, LANES);
    and out is float32 (rows, LANES). All are C-contiguous, and `inputs` a multiple of GROUP.
    The next panel in memory is fetched meanwhile.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        x, panel, out = (context.make_array(kind)(context, builder, v) for kind, v in pairs)
        done, rows = _I64(0), builder.extract_value(x.shape, 0)
        for count in (form.most_rows, *(n for n in (8, 4, 2, 1) if n < form.most_rows)):
            end = builder.sub(rows, builder.urem(builder.sub(rows, done), _I64(count)))
            with cgutils.for_range_slice(builder, done, end, _I64(count)) as (first, _):
                _tile(builder, form, x, panel, out, first, count)
            done = end
        return context.get_dummy_value()

    def products(typing: Any, x: Any, panel: Any, out: Any) -> Any:
        held = [(array.layout, array.ndim, str(array.dtype)) for array in (x, panel, out)]
        wanted = [("C", 2, np.dtype(dtype).name) for dtype in (form.dtype, np.int8, np.float32)]
        return (types.none(x, panel, out), emit) if held == wanted else None

    return intrinsic(products)


_BEST = usable_forms()[0]
WHOLE, ZERO, products = _BEST.dtype, _BEST.zero, products_in(_BEST)
