"""A tile of one long row, which visits only the numbers of the left operand that are not zero.

A bit mask names them. The right operand is not kept in registers, so every multiply-add loads a
vector, which a CPU with two load ports just keeps up with. Each element is the same chain as in
`tile`, less terms that add nothing, so the two give the same bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastml.kernels.memory import emit_prefetch
from fastml.kernels.primitives import I64, Site, Value, primitive
from fastml.kernels.tile import Panel, Tile, helper_function, keep_rolled
from fastml.kernels.vectors import emit_intrinsic, emit_load, emit_splat, vector_of

# In vectors. Fewer would not fill the pipeline, and any greater width is a sum of these.
NARROWEST, WIDEST = 7, 13


class _RowTile(Tile):
    mask: Value

    def accumulate(self, starts: list[Value]) -> list[Value]:
        builder, panel = self.builder, self.panel
        left = self.address(panel.left, panel.left_row_step, 0)
        before, test = builder.block, builder.append_basic_block("any_left")
        step, after = builder.append_basic_block("term"), builder.append_basic_block("summed")
        builder.branch(test)
        builder.position_at_end(test)
        mask, *sums = carried = [builder.phi(value.type) for value in [self.mask, *starts]]
        builder.cbranch(builder.icmp_signed("!=", mask, I64(0)), step, after)

        builder.position_at_end(step)
        k = builder.cttz(mask, cgutils.true_bit)
        number = builder.load(builder.gep(left, [builder.mul(k, panel.left_depth_step)]))
        factor = emit_splat(builder, number, self.kind.count)
        line = builder.gep(panel.right, [builder.mul(k, panel.right_step)])
        updated = [builder.and_(mask, builder.sub(mask, I64(1)))]
        for v, total in enumerate(sums):
            right = emit_load(builder, builder.gep(line, [I64(v * self.kind.count)]), self.kind)
            updated.append(emit_intrinsic(builder, "fmuladd", factor, right, total))
        for phi, first, later in zip(carried, [self.mask, *starts], updated, strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, step)
        keep_rolled(builder.branch(test))
        builder.position_at_end(after)
        return sums


def _rows_function(module: Any, kind: Any, width: int, given: list[Value]) -> Any:
    builder = helper_function(module, f"rows_{width}", ir.VoidType(), [x.type for x in given])
    rows, masks, *fields = builder.function.args
    panel = Panel(*fields)
    with cgutils.for_range(builder, rows) as loop:
        tile = _RowTile(builder, panel, kind, (1, width), loop.index)
        tile.mask = builder.load(builder.gep(masks, [loop.index]))
        # The loop's end cannot be predicted, so the CPU does not run ahead to the next row.
        for v in range(0, width, 2):
            emit_prefetch(builder, tile.address(panel.out, panel.out_step, 1, v))
        tile.emit()
    builder.ret_void()
    return builder.function


@primitive(types.void)
def multiply_rows(site: Site, panel: Value, rows: Value, vectors: Value, masks: Value) -> None:
    """Compute a `Panel` of `rows` × `vectors`. Bit k of `masks[i]` stands for left[i, k]."""
    builder, kind = site.builder, site.llvm_type(vector_of(site.types[0][0]))
    given = [rows, masks, *cgutils.unpack_tuple(builder, panel)]
    done = builder.append_basic_block("done")
    switch = builder.switch(vectors, done)
    for width in range(NARROWEST, WIDEST + 1):
        builder.position_at_end(builder.append_basic_block("width"))
        switch.add_case(I64(width), builder.block)
        builder.call(_rows_function(builder.module, kind, width, given), given)
        builder.branch(done)
    builder.position_at_end(done)
