"""Loops too short for Numba to vectorise, written as LLVM vectors, which LLVM fits to any processor."""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, types
from numba.extending import intrinsic

LANES = 16
# Each level doubles the nodes to test. Past this many, walking the rows one by one is quicker.
WIDE_LEVELS = 5

_INT = ir.IntType(32)
_INTS, _FLOATS = ir.VectorType(_INT, LANES), ir.VectorType(ir.FloatType(), LANES)


class _Code:
    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self._context, self._builder = context, builder
        self._kinds, self._arguments = signature.args, arguments

    def data(self, argument: int) -> Any:
        array = self._context.make_array(self._kinds[argument])
        return array(self._context, self._builder, self._arguments[argument]).data

    def spread(self, value: Any) -> Any:
        first = self._builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
        return self._builder.shuffle_vector(first, first, _INTS(None))


@intrinsic
def units(_: Any, weights: Any, values: Any, count: Any, floor: Any, out: Any) -> Any:
    """out[:16] = max(floor, weights[0] + the sum of values[i] * weights[1 + i]), for rows of 16 weights."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code = _Code(context, builder, signature, arguments)
        rows, inputs = builder.bitcast(code.data(0), _FLOATS.as_pointer()), code.data(1)
        total = cgutils.alloca_once_value(builder, builder.load(rows, align=4))  # type: ignore[no-untyped-call]
        with cgutils.for_range(builder, arguments[2]) as loop:
            row = builder.load(builder.gep(rows, [builder.add(loop.index, loop.index.type(1))]), align=4)
            term = builder.fmul(row, code.spread(builder.load(builder.gep(inputs, [loop.index]))))
            builder.store(builder.fadd(builder.load(total), term), total)
        sums, least = builder.load(total), code.spread(arguments[3])
        result = builder.select(builder.fcmp_ordered(">", sums, least), sums, least)
        builder.store(result, builder.bitcast(code.data(4), _FLOATS.as_pointer()), align=4)

    return types.void(weights, values, types.int64, types.float32, out), generate


@intrinsic
def descend(_: Any, nodes: Any, root: Any, levels: Any, band: Any, out: Any, to: Any) -> Any:
    """out[to : to + 16] = 1 + the node that each row of a band reaches below `root`. See `trees`.

    It tests every node on the way for all the rows at once, so no row needs a lookup of its own.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, (_, root, levels, _, _, to) = _Code(context, builder, signature, arguments), arguments
        table, rows, number = code.data(0), code.data(3), root.type

        def turns(level: int, place: int, below: int) -> Any:
            """Each row's turns from one node down, as the bits of a number."""
            if not below:
                return _INTS(None)
            at = builder.add(builder.shl(root, number(level + 1)), number(2 * place))
            offset, limit = (builder.load(builder.gep(table, [builder.add(at, number(i))])) for i in (0, 1))
            column = builder.bitcast(builder.gep(rows, [builder.zext(offset, number)]), _INTS.as_pointer())
            left, right = (turns(level + 1, 2 * place + side, below - 1) for side in (0, 1))
            goes_right = builder.icmp_unsigned(">=", builder.load(column, align=4), code.spread(limit))
            return builder.select(goes_right, builder.add(right, _INTS(2 ** (below - 1))), left)

        for count in range(WIDE_LEVELS + 1):
            with builder.if_then(builder.icmp_signed("==", levels, number(count))):
                first = code.spread(
                    builder.add(builder.trunc(builder.shl(root, number(count)), _INT), _INT(1))
                )
                target = builder.bitcast(builder.gep(code.data(4), [to]), _INTS.as_pointer())
                builder.store(builder.add(first, turns(0, 0, count)), target, align=4)

    return types.void(nodes, types.int64, types.int64, band, out, types.int64), generate
