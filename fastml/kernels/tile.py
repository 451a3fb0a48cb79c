"""The register tile: the one loop that all large matrix products spend their time in.

A tile holds a few rows × a few vectors of the result in registers. Each step of the sum
loads vectors from the right operand and broadcasts numbers from the left one, which may
therefore have any strides. Every element is one chain of multiply-adds in index order, so
it does not depend on the tile, the blocking or the thread that computed it.
The method is that of BLIS's micro-kernel (Van Zee and van de Geijn, 2015).
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastml.kernels.primitives import I64, Site, Value, primitive
from fastml.kernels.target import VECTOR_REGISTERS
from fastml.kernels.vectors import (
    emit_bound,
    emit_intrinsic,
    emit_load,
    emit_splat,
    emit_store,
    vector_of,
)

# What happens to a sum before it is stored; `factor` has the shape of the result.
PLAIN = 0
RECTIFY = 1  # ReLU
GATE = 2  # ReLU's derivative: zero where `factor` is not positive
SCALE = 3  # times `factor`

# Rows of the tallest tile, by its width in vectors. Shorter tiles cover the last rows.
_HEIGHTS = {4: 6, 3: 8, 2: 8, 1: 8} if VECTOR_REGISTERS == 32 else {2: 6, 1: 8}
PANEL_VECTORS = max(_HEIGHTS)
ROW_VECTORS = 8  # a lone row needs this many sums under way to hide a multiply-add's latency


class Panel(NamedTuple):
    """out = end(start + left · right), at most `PANEL_VECTORS` wide unless it is one row."""

    out: Any
    out_step: int  # also that of `factor`
    left: Any
    left_row_step: int
    left_depth_step: int
    right: Any
    right_step: int
    start: Any
    start_step: int  # 0 repeats one row: the biases
    factor: Any
    end: int
    depth: int


class Tile:
    """Emits one tile whose first row is `row`."""

    def __init__(self, builder: Any, panel: Panel, kind: Any, shape: tuple[int, int], row: Value):
        self.builder, self.panel, self.kind, self.row = builder, panel, kind, row
        self.rows, self.vectors = range(shape[0]), range(shape[1])
        self.cells = [(r, v) for r in self.rows for v in self.vectors]

    def address(self, matrix: Value, step: Value, r: int, v: int = 0) -> Value:
        builder = self.builder
        first = builder.gep(matrix, [builder.mul(self.row, step)])
        line = builder.gep(first, [builder.mul(I64(r), step)])
        return builder.gep(line, [I64(v * self.kind.count)])

    def load(self, matrix: Value, step: Value, cell: tuple[int, int]) -> Value:
        return emit_load(self.builder, self.address(matrix, step, *cell), self.kind)

    def emit(self) -> None:
        builder, panel = self.builder, self.panel
        sums = self.accumulate([self.load(panel.start, panel.start_step, c) for c in self.cells])
        done = builder.append_basic_block("stored")
        ends = {end: builder.append_basic_block("end") for end in (PLAIN, RECTIFY, GATE, SCALE)}
        switch = builder.switch(panel.end, ends[PLAIN])
        for end, block in ends.items():
            switch.add_case(I64(end), block)
            builder.position_at_end(block)
            for cell, value in zip(self.cells, sums, strict=True):
                address = self.address(panel.out, panel.out_step, *cell)
                emit_store(builder, address, self.finish(end, value, cell))
            builder.branch(done)
        builder.position_at_end(done)

    def accumulate(self, starts: list[Value]) -> list[Value]:
        """The loop over the depth, which is at least 1."""
        builder, panel = self.builder, self.panel
        lefts = [self.address(panel.left, panel.left_row_step, r) for r in self.rows]
        before, loop = builder.block, builder.append_basic_block("depth")
        builder.branch(loop)
        builder.position_at_end(loop)
        k, *sums = carried = [builder.phi(value.type) for value in [I64(0), *starts]]

        line = builder.gep(panel.right, [builder.mul(k, panel.right_step)])
        addresses = [builder.gep(line, [I64(v * self.kind.count)]) for v in self.vectors]
        rights = [emit_load(builder, address, self.kind) for address in addresses]
        along = builder.mul(k, panel.left_depth_step)
        updated: list[Value] = []
        for r in self.rows:
            left = emit_splat(
                builder, builder.load(builder.gep(lefts[r], [along])), self.kind.count
            )
            for right in rights:
                updated.append(emit_intrinsic(builder, "fmuladd", left, right, sums[len(updated)]))

        following = builder.add(k, I64(1))
        for phi, first, later in zip(
            carried, [I64(0), *starts], [following, *updated], strict=True
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(later, loop)
        after = builder.append_basic_block("summed")
        keep_rolled(builder.cbranch(builder.icmp_signed("<", following, panel.depth), loop, after))
        builder.position_at_end(after)
        return updated

    def finish(self, end: int, value: Value, cell: tuple[int, int]) -> Value:
        builder, zero = self.builder, self.kind(None)
        if end == PLAIN:
            return value
        if end == RECTIFY:
            return emit_bound(builder, "<", value, zero)
        factor = self.load(self.panel.factor, self.panel.out_step, cell)
        if end == GATE:
            return builder.select(builder.fcmp_ordered("<=", factor, zero), zero, value)
        return builder.fmul(value, factor)


def keep_rolled(latch: Any) -> None:
    """Unrolling gains nothing here, and multiplies the compile time."""
    module = latch.module
    no_unroll = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, no_unroll)  # a loop's metadata names itself first
    latch.set_metadata("llvm.loop", loop)


def helper_function(module: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """A builder for a new function. Each tile shape has one, and so sets up only what it uses."""
    function = ir.Function(module, ir.FunctionType(result, arguments), module.get_unique_name(name))
    function.linkage = "internal"
    function.attributes.add("noinline")
    return ir.IRBuilder(function.append_basic_block())


def _tile_function(module: Any, kind: Any, shape: tuple[int, int], fields: list[Value]) -> Any:
    """A function (row, rows, *panel) that does tiles while they fit, and returns the next row."""
    arguments = [I64, I64, *(field.type for field in fields)]
    builder = helper_function(module, "tile_{}x{}".format(*shape), I64, arguments)
    first, rows, *panel = builder.function.args
    count = builder.udiv(builder.sub(rows, first), I64(shape[0]))
    with cgutils.for_range(builder, count) as loop:
        row = builder.add(first, builder.mul(loop.index, I64(shape[0])))
        Tile(builder, Panel(*panel), kind, shape, row).emit()
    builder.ret(builder.add(first, builder.mul(count, I64(shape[0]))))
    return builder.function


@primitive(types.void)
def multiply_panel(site: Site, panel: Value, rows: Value, vectors: Value) -> None:
    """Compute a `Panel` of `rows` × `vectors`, tallest tiles first."""
    builder = site.builder
    fields = cgutils.unpack_tuple(builder, panel)
    kind = site.llvm_type(vector_of(site.types[0][0]))
    done = builder.append_basic_block("done")
    switch = builder.switch(vectors, done)
    heights = {width: (tallest, 4, 2, 1) for width, tallest in _HEIGHTS.items()}
    for width, choices in (heights | {ROW_VECTORS: (1,)}).items():
        builder.position_at_end(builder.append_basic_block("width"))
        switch.add_case(I64(width), builder.block)
        row = cgutils.alloca_once_value(builder, I64(0))
        for height in choices:
            tiles = _tile_function(builder.module, kind, (height, width), fields)
            first, last = builder.load(row), rows
            if (height, width) == (6, 2):  # eight last rows are quicker as 4 + 4 than as 6 + 2
                leaves_two = builder.icmp_signed("==", builder.urem(rows, I64(6)), I64(2))
                last = builder.select(leaves_two, builder.sub(rows, I64(8)), rows)
            with builder.if_then(builder.icmp_signed("<=", builder.add(first, I64(height)), last)):
                builder.store(builder.call(tiles, [first, last, *fields]), row)
        builder.branch(done)
    builder.position_at_end(done)
