"""Skip-gram's innermost step, written on 16-float vectors.

numba's own vectoriser cannot hold a row in registers from one loop to the next. LLVM maps these vectors
onto whatever the processor has (AVX-512, AVX2, NEON). Each intrinsic is called without its first parameter, and
returns its signature and the function that generates its code.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("fast",)


class _Emitter:
    """Builds LLVM code that treats row `r` of a C-ordered float32 matrix as `width` vectors."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.width = signature.args[-1].literal_value // LANES
        self.values = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def places(self, matrix: Any, row: Any) -> list[Any]:
        vectors = self.builder.bitcast(matrix, _VECTOR.as_pointer())
        first = self.builder.gep(vectors, [self.builder.mul(row, row.type(self.width))])
        return [self.builder.gep(first, [row.type(index)]) for index in range(self.width)]

    def load(self, places: list[Any]) -> list[Any]:
        return [self.builder.load(place, align=4) for place in places]

    def store(self, vectors: list[Any], places: list[Any]) -> None:
        for vector, place in zip(vectors, places, strict=True):
            self.builder.store(vector, place, align=4)

    def item(self, array: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(array, [index]))

    def add_scaled(self, base: list[Any], factor: Any, vectors: list[Any]) -> list[Any]:
        builder = self.builder
        one = builder.insert_element(_VECTOR(None), factor, ir.IntType(32)(0))
        spread = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))
        return [
            builder.fadd(start, builder.fmul(spread, vector, flags=_FAST), flags=_FAST)
            for start, vector in zip(base, vectors, strict=True)
        ]

    def dot(self, left: list[Any], right: list[Any]) -> Any:
        builder = self.builder
        total = builder.fmul(left[0], right[0], flags=_FAST)
        for one, other in zip(left[1:], right[1:], strict=True):
            total = builder.fadd(total, builder.fmul(one, other, flags=_FAST), flags=_FAST)
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [ir.FloatType()(0), total], fastmath=_FAST)


@intrinsic(prefer_literal=True)
def dots(_: Any, tile: Any, centre: Any, targets: Any, count: Any, scores: Any, dim: Any) -> Any:
    """scores[k] = tile[centre] . tile[targets[k]] for k under `count`. `dim` is a constant."""

    def generate(*details: Any) -> None:
        emit = _Emitter(*details)
        tile, centre, targets, count, scores, _ = emit.values
        own = emit.load(emit.places(tile, centre))
        with cgutils.for_range(emit.builder, count) as loop:
            other = emit.load(emit.places(tile, emit.item(targets, loop.index)))
            emit.builder.store(emit.dot(own, other), emit.builder.gep(scores, [loop.index]))

    return types.void(tile, types.int64, targets, types.int64, scores, dim), generate


@intrinsic(prefer_literal=True)
def pull(_: Any, tile: Any, centre: Any, targets: Any, count: Any, steps: Any, dim: Any) -> Any:
    """Add steps[k] times the centre's row to each target's row, and the reverse."""

    def generate(*details: Any) -> None:
        emit = _Emitter(*details)
        tile, centre, targets, count, steps, _ = emit.values
        own = emit.load(emit.places(tile, centre))
        moved = [cgutils.alloca_once_value(emit.builder, vector) for vector in own]
        with cgutils.for_range(emit.builder, count) as loop:
            places = emit.places(tile, emit.item(targets, loop.index))
            other = emit.load(places)
            step = emit.item(steps, loop.index)
            emit.store(emit.add_scaled(emit.load(moved), step, other), moved)
            emit.store(emit.add_scaled(other, step, own), places)
        emit.store(emit.load(moved), emit.places(tile, centre))

    return types.void(tile, types.int64, targets, types.int64, steps, dim), generate


@intrinsic(prefer_literal=True)
def add_row(_: Any, into: Any, row: Any, factor: Any, matrix: Any, other: Any, dim: Any) -> Any:
    """into[row] += factor * matrix[other]"""

    def generate(*details: Any) -> None:
        emit = _Emitter(*details)
        into, row, factor, matrix, other, _ = emit.values
        places = emit.places(into, row)
        emit.store(emit.add_scaled(emit.load(places), factor, emit.load(emit.places(matrix, other))), places)

    return types.void(into, types.int64, types.float32, matrix, types.int64, dim), generate


@intrinsic(prefer_literal=True)
def squared_length(_: Any, matrix: Any, row: Any, dim: Any) -> Any:
    """matrix[row] . matrix[row]"""

    def generate(*details: Any) -> Any:
        emit = _Emitter(*details)
        own = emit.load(emit.places(*emit.values[:2]))
        return emit.dot(own, own)

    return types.float32(matrix, types.int64, dim), generate


@intrinsic(prefer_literal=True)
def copy_row(_: Any, into: Any, row: Any, matrix: Any, other: Any, dim: Any) -> Any:
    """into[row] = matrix[other]"""

    def generate(*details: Any) -> None:
        emit = _Emitter(*details)
        into, row, matrix, other, _ = emit.values
        emit.store(emit.load(emit.places(matrix, other)), emit.places(into, row))

    return types.void(into, types.int64, matrix, types.int64, dim), generate
