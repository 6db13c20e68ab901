"""A float32 vector type for numba, with arithmetic, loads and stores.

A vector may span several registers: LLVM splits it, which interleaves independent work. Memory
is addressed as `Rows`, with no bounds checks: the callers in Python own the shapes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

Rows = tuple[int, int]  # a float32 matrix: its address, and the bytes from one row to the next
Vector = Any

_FEATURES = vars(config)["CPU_FEATURES"]  # set by NUMBA_CPU_FEATURES, or NUMBA_CPU_NAME=generic
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
AVX512 = "+avx512dq" in _FEATURES
BFLOAT16 = AVX512 and "+avx512bf16" in _FEATURES
LANES = 16 if AVX512 else 8
GROUP = 2 * LANES  # the channels in a vector, unless it is said otherwise
BLOCK = 8  # the side of a square that is transposed at once

intrinsic: Any = extending.intrinsic
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FUSE = ["contract"]  # multiply-adds may fuse; nothing else is relaxed


class VectorType(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector{size}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.size))


def _filled(size: int, value: Any, element: Any = _FLOAT) -> Any:
    return ir.Constant(ir.VectorType(element, size), [value] * size)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    indices = ir.Constant(ir.VectorType(_INT, len(picks)), list(picks))
    return builder.shuffle_vector(first, second, indices)


def _broadcast(builder: Any, number: Any, size: int) -> Any:
    one = builder.insert_element(_filled(1, 0.0), number, _INT(0))
    return _shuffle(builder, one, one, [0] * size)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _by_register(builder: Any, operation: Callable[..., Any], *vectors: Any) -> Any:
    """Apply a processor's own instruction to each register of the vectors."""
    size = vectors[0].type.count
    result = _filled(size, 0.0)
    for start in range(0, size, LANES):
        part = operation(*(_shuffle(builder, v, v, range(start, start + LANES)) for v in vectors))
        widened = _shuffle(builder, part, part, [lane % LANES for lane in range(size)])
        picks = [lane + size * (start <= lane < start + LANES) for lane in range(size)]
        result = _shuffle(builder, result, widened, picks)
    return result


def _define(functions: list[Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Give a Python operator its meaning for two vectors, or for a vector and a number."""

    class Typing(AbstractTemplate):
        def generic(self, operands: Any, _: Any) -> Any:
            vectors = {kind for kind in operands if isinstance(kind, VectorType)}
            if len(operands) != 2 or len(vectors) != 1:
                return None
            return vectors.pop()(*(k if isinstance(k, VectorType) else types.f4 for k in operands))

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        size = signature.return_type.size
        left, right = (_broadcast(builder, x, size) if x.type == _FLOAT else x for x in operands)
        return emit(builder, left, right)

    for function in functions:
        infer_global(function)(Typing)
        for kinds in [(VectorType, VectorType), (VectorType, types.f4), (types.f4, VectorType)]:
            lower_builtin(function, *kinds)(lower)


def at_least(x: Vector, lowest: float) -> Vector:
    """NaN stays NaN."""


def at_most(x: Vector, highest: float) -> Vector:
    """NaN stays NaN."""


def one_if_positive(x: Vector, otherwise: Vector) -> Vector:
    """Lane by lane."""


def times_power_of_two(x: Vector, exponent: Vector) -> Vector:
    """x * 2 ** floor(exponent). Without AVX-512, the exponent must lie within -126 to 127."""


def add_to_exponent(x: Vector, bits: Vector) -> Vector:
    """Add the integer in the lowest nine bits of each lane to the exponent of x."""


def _add_to_exponent(builder: Any, x: Any, bits: Any) -> Any:
    size = x.type.count
    own, other = (builder.bitcast(v, ir.VectorType(_INT, size)) for v in (x, bits))
    return builder.bitcast(builder.add(own, builder.shl(other, _filled(size, 23, _INT))), x.type)


def _one_if_positive(builder: Any, x: Any, otherwise: Any) -> Any:
    zero, one = (_filled(x.type.count, value) for value in (0.0, 1.0))
    return builder.select(builder.fcmp_ordered(">", x, zero), one, otherwise)


def _floor(builder: Any, x: Any) -> Any:
    return _call(builder, f"llvm.floor.v{x.type.count}f32", x.type, x)


def _scale(builder: Any, x: Any, exponent: Any) -> Any:
    def scalef(x: Any, exponent: Any) -> Any:
        name, every_lane = "llvm.x86.avx512.mask.scalef.ps.512", ir.IntType(16)(-1)
        return _call(builder, name, x.type, x, exponent, x, every_lane, _INT(4))

    if AVX512:
        return _by_register(builder, scalef, x, exponent)
    size = x.type.count
    # Adding 2 ** 23 leaves the biased exponent in the lowest bits.
    biased = builder.fadd(_floor(builder, exponent), _filled(size, 2.0**23 + 127))
    bits = builder.shl(builder.bitcast(biased, ir.VectorType(_INT, size)), _filled(size, 23, _INT))
    return builder.fmul(x, builder.bitcast(bits, x.type))


_define([operator.add, operator.iadd], lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_define([operator.sub], lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_define([operator.mul, operator.imul], lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_define([operator.truediv], lambda b, x, y: b.fdiv(x, y))
_define([at_least], lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))
_define([at_most], lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x))
_define([one_if_positive], _one_if_positive)
_define([times_power_of_two], _scale)
_define([add_to_exponent], _add_to_exponent)


@intrinsic
def fraction(_: Any, x: Any) -> Any:
    """x - floor(x)."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def reduce(x: Any) -> Any:
            name, every_lane = "llvm.x86.avx512.mask.reduce.ps.512", ir.IntType(16)(-1)
            return _call(builder, name, x.type, x, _INT(9), x, every_lane, _INT(4))

        if AVX512:
            return _by_register(builder, reduce, *values)
        return builder.fsub(values[0], _floor(builder, values[0]))

    return x(x), lower


@intrinsic
def magnitude(_: Any, x: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fabs.v{x.size}f32", values[0].type, *values)

    return x(x), lower


@intrinsic
def split_exponent(_: Any, x: Any) -> Any:
    """A whole e, and m from 1 to 2, for a positive x = m * 2 ** e."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, size = values[0].type, x.size
        bits = builder.bitcast(values[0], ir.VectorType(_INT, size))
        biased = builder.lshr(bits, _filled(size, 23, _INT))
        exponent = builder.sitofp(builder.sub(biased, _filled(size, 127, _INT)), kind)
        bits = builder.and_(bits, _filled(size, (1 << 23) - 1, _INT))
        mantissa = builder.bitcast(builder.or_(bits, _filled(size, 127 << 23, _INT)), kind)
        return context.make_tuple(builder, signature.return_type, [exponent, mantissa])

    return types.UniTuple(x, 2)(x), lower


@intrinsic
def total(_: Any, x: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        while (half := sums.type.count // 2) > 0:
            halves = (_shuffle(builder, sums, sums, range(at, at + half)) for at in (0, half))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, _INT(0))

    return types.f4(x), lower


@intrinsic
def halves(_: Any, x: Any) -> Any:
    half = x.size // 2

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [_shuffle(builder, values[0], values[0], range(at, at + half)) for at in (0, half)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(VectorType(half), 2)(x), lower


@intrinsic
def uninterleave(_: Any, x: Any) -> Any:
    """The even lanes and the odd ones, as the two parts of complex numbers lie."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [_shuffle(builder, values[0], values[0], range(at, x.size, 2)) for at in (0, 1)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(VectorType(x.size // 2), 2)(x), lower


@intrinsic
def interleave(_: Any, even: Any, odd: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = [lane // 2 + lane % 2 * even.size for lane in range(2 * even.size)]
        return _shuffle(builder, values[0], values[1], picks)

    return VectorType(2 * even.size)(even, odd), lower


@intrinsic
def quarter_totals(_: Any, x: Any) -> Any:
    """A vector of four: the total of each quarter of `x`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        while (size := sums.type.count) > 4:
            sums = builder.fadd(*(_shuffle(builder, sums, sums, range(i, size, 2)) for i in (0, 1)))
        return sums

    return VectorType(4)(x), lower


@intrinsic(prefer_literal=True)
def zeros(_: Any, size: Any) -> Any:
    """`size` must be a constant."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    return VectorType(size.literal_value)(size), lambda *_: _filled(size.literal_value, 0.0)


_PLACE = (types.UniTuple(types.intp, 2), types.intp, types.intp)  # rows, row, column


def _address(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    start, pitch = cgutils.unpack_tuple(builder, rows)
    offset = builder.add(builder.mul(row, pitch), builder.mul(column, column.type(4)))
    return builder.add(start, offset)


def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    pointer = builder.inttoptr(_address(builder, *values[:3]), kind.as_pointer())
    return builder.load(pointer, align=4, typ=kind)


@intrinsic
def load(_: Any, rows: Any, row: Any, column: Any) -> Any:
    return VectorType(GROUP)(*_PLACE), _read


@intrinsic
def load_like(_: Any, rows: Any, row: Any, column: Any, like: Any) -> Any:
    return like(*_PLACE, like), _read


@intrinsic
def scalar(_: Any, rows: Any, row: Any, column: Any) -> Any:
    return types.f4(*_PLACE), _read


@intrinsic
def store(_: Any, rows: Any, row: Any, column: Any, value: Any) -> Any:
    """Store a vector, or one number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(_address(builder, *values[:3]), values[3].type.as_pointer())
        builder.store(values[3], pointer, align=4)
        return context.get_dummy_value()

    return types.void(*_PLACE, value if isinstance(value, VectorType) else types.f4), lower


@intrinsic
def shifted(_: Any, rows: Any, row: Any, column: Any) -> Any:
    """The same rows, starting from this element."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.insert_value(values[0], _address(builder, *values), 0)

    return _PLACE[0](*_PLACE), lower


@intrinsic
def transpose_block(_: Any, source: Any, target: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, half = ir.VectorType(_FLOAT, BLOCK), BLOCK // 2

        def pointer(rows: Any, row: int) -> Any:
            place = (context.get_constant(types.intp, index) for index in (row, 0))
            return builder.inttoptr(_address(builder, rows, *place), kind.as_pointer())

        rows = [builder.load(pointer(values[0], row), align=4, typ=kind) for row in range(BLOCK)]
        zips = [[at + i // 2 + i % 2 * BLOCK for i in range(BLOCK)] for at in (0, half)]
        for _round in range(BLOCK.bit_length() - 1):
            rows = [
                _shuffle(builder, rows[i], rows[i + half], z) for i in range(half) for z in zips
            ]
        for row, value in enumerate(rows):
            builder.store(value, pointer(values[1], row), align=4)
        return context.get_dummy_value()

    return types.void(_PLACE[0], _PLACE[0]), lower


@intrinsic
def to_bfloat16(_: Any, x: Any) -> Any:
    """Round GROUP values; each lane of the result holds a pair. Only where BFLOAT16 is set."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        low, high = (_shuffle(builder, x, x, range(at, at + LANES)) for at in (0, LANES))
        name, pairs = "llvm.x86.avx512bf16.cvtne2ps2bf16.512", ir.VectorType(ir.IntType(16), GROUP)
        return builder.bitcast(_call(builder, name, pairs, high, low), low.type)

    return VectorType(LANES)(x), lower


@intrinsic
def pair_up(_: Any, first: Any, second: Any) -> Any:
    """Each lane of the result holds that lane of both vectors, rounded to bfloat16."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = first.size
        low, high = (
            builder.add(builder.bitcast(x, ir.VectorType(_INT, size)), _filled(size, 1 << 15, _INT))
            for x in values
        )
        low = builder.lshr(low, _filled(size, 16, _INT))
        high = builder.and_(high, _filled(size, -1 << 16, _INT))
        return builder.bitcast(builder.or_(low, high), values[0].type)

    return first(first, second), lower


@intrinsic
def add_product(_: Any, sums: Any, x: Any, factor: Any, paired: Any) -> Any:
    """sums + x * factor. Unless `paired` is None, each lane holds a pair of bfloat16."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def dot_pairs(sums: Any, *operands: Any) -> Any:
            pairs = (builder.bitcast(x, ir.VectorType(_INT, LANES)) for x in operands)
            return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, *pairs)

        factors = _broadcast(builder, values[2], sums.size)
        if paired == types.none:
            return builder.fadd(
                values[0], builder.fmul(values[1], factors, flags=_FUSE), flags=_FUSE
            )
        return _by_register(builder, dot_pairs, values[0], values[1], factors)

    return sums(sums, x, types.f4, paired), lower
