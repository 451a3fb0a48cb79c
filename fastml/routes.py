"""How a batch's rows and a network's parameters are cut up for the cache and for threads."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from fastml import threads
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.activations import RELU
from fastml.kernels.blocks import Block
from fastml.kernels.records import Layer
from fastml.kernels.row_tile import NARROWEST, WIDEST
from fastml.kernels.skipping import SKIPS
from fastml.layout import Layout, round_up, row_work
from fastml.source import Source

MAX_SHARDS = 16
WORK_PER_PART = 4e5  # of one update; below it, threads would mostly wait for each other
_TILE_ROWS = 48  # a multiple of every tile's height and every vector's width
_BLOCK_BYTES = 1 << 17  # of gradient, so that it is still in the cache for the optimiser
_LARGEST_WHOLE, _LEAST_HALVED = 512, 32  # batches
_LEAST_STRIP_BYTES = 128  # of a row; each strip reads the whole batch for itself
# Up to these sizes, two threads pass less between them in shards than in a whole batch.
_HALVED_BYTES, _LEAST_HALVED_WORK = 1 << 20, 8e5


class Route(NamedTuple):
    """How a batch is cut up: see `kernels.job`. No sum's order may depend on the threads."""

    capacity: int  # rows at once
    shards: int  # 0: the batch is taken whole
    half: int  # rows that one chain of a sum runs over: a half, or else `capacity`
    strips: int = 0  # of the first layer: one a part, or none


def choose_route(
    architecture: Architecture, source: Source, batch: int, learns: bool, parts: int = 1
) -> Route:
    parameters, itemsize = architecture.parameter_count, architecture.dtype.itemsize
    row_bytes = 2 * sum(architecture.sizes[source.is_sparse :]) * itemsize
    work = batch * row_work(architecture, source.entries_per_row)
    # Small networks run best from the first-level cache, large ones on long chunks.
    is_small = parameters * itemsize <= 1 << 15
    capacity = max(1, min((1 << 15 if is_small else 1 << 21) // row_bytes // _TILE_ROWS, 6))
    capacity *= _TILE_ROWS
    if learns and not source.is_sparse and batch <= _LARGEST_WHOLE:
        if (strips := _most_strips(architecture, batch)) > 1:
            return Route(batch, 0, batch, parts if 1 < parts <= strips else 0)
        may_halve = batch >= _LEAST_HALVED and parameters * itemsize <= _HALVED_BYTES
        if may_halve and 3 * work >= _LEAST_HALVED_WORK:
            half = round_up(batch, 8) // 2
            return Route(half, 2, half) if parts == 2 else Route(batch, 0, half)
        if batch <= 2 * capacity or not is_small:
            return Route(batch, 0, batch)
    # Summing a shard costs about as much as eight multiply-adds a parameter.
    affordable = int(work / (128 * parameters)) if learns else MAX_SHARDS
    most = max(1, min(MAX_SHARDS, affordable, -(-batch // capacity)))
    return Route(min(capacity, batch), 1 << most.bit_length() - 1, min(capacity, batch))


def _most_strips(architecture: Architecture, batch: int) -> int:
    """They pay if the first layer's weights outweigh the other parameters, and its outputs."""
    (inputs, units), *later = architecture.shapes
    pays = later and 3 * inputs * units > 2 * architecture.parameter_count and inputs >= batch
    return units * architecture.dtype.itemsize // _LEAST_STRIP_BYTES if pays else 0


def count_threads(
    architecture: Architecture, source: Source, batch: int, rows: float, n_jobs: object
) -> int:
    """The threads that pay for learning from this many `rows` in all."""
    work = 3 * row_work(architecture, source.entries_per_row)
    most = int((work * batch + 64 * architecture.parameter_count) / WORK_PER_PART)
    if most > 1:
        most = min(most, choose_route(architecture, source, batch, learns=True).shards or most)
    return threads.thread_count(n_jobs, work * rows / 2, most)  # a team is dearer than lone threads


class Blocks(NamedTuple):
    each: list[Block]
    part_starts: Array
    room: int  # for the gradient of any one


@functools.lru_cache(maxsize=64)
def cut_blocks(
    layout: Layout, route: Route, parts: int, rates: tuple[float, ...], moves_biases: bool
) -> Blocks:
    """Pieces of the parameters that fit the cache and share out evenly."""
    size = _BLOCK_BYTES // layout.dtype.itemsize
    if parts > 1 and not route.shards:
        size = min(size, layout.parameter_size // (8 * parts))

    def cut(layer: Layer, index: int) -> list[Block]:
        is_head = index == len(rates) - 1
        rows, step = (layer.units, layer.unit_step) if is_head else (layer.inputs, layer.input_step)
        height = max(1, size // step // _TILE_ROWS) * _TILE_ROWS
        if may_flip := index == 0 and _may_flip(layout, layer, route):
            pieces = -(-rows // (WIDEST * layout.lanes))
            height = round_up(-(-rows // pieces), layout.lanes)
        return [
            Block(
                layer=layer,
                is_head=is_head,
                first_row=first,
                rows=min(height, rows - first),
                columns=layer.inputs if is_head else layer.units,
                step=step,
                start=layer.weights + first * step,
                biases=layer.units * (moves_biases and first + height >= rows),
                rate=rates[index],
                is_sparse=index == 0 and layout.needs.sparse,
                may_flip=may_flip,
                is_transposed=layout.keeps_transposes and index > 0 and not is_head,
            )
            for first in range(0, rows, height)
        ]

    common = list(enumerate(layout.layers))[bool(layout.strips) :]
    shares = _shared_out([block for index, layer in common for block in cut(layer, index)], parts)
    for share, strip in zip(shares, layout.strips, strict=False):
        share += cut(strip, 0)  # last, as the next pass begins with it
    blocks = list(itertools.chain(*shares))
    # A flipped product writes whole vectors of rows.
    room = max(_size(block) + block.may_flip * layout.lanes * block.step for block in blocks)
    return Blocks(blocks, np.cumsum([0, *map(len, shares)], dtype=np.int64), room)


def _may_flip(layout: Layout, first: Layer, route: Route) -> bool:
    is_large = min(route.half, first.units) >= 48 and first.inputs >= NARROWEST * layout.lanes
    return SKIPS and is_large and first.activation == RELU and not layout.needs.sparse


def _size(block: Block) -> int:
    return block.rows * block.step + block.biases


def _shared_out(blocks: list[Block], parts: int) -> list[list[Block]]:
    """Each block goes to the part in which its middle falls."""
    ends = list(itertools.accumulate(map(_size, blocks)))
    shares: list[list[Block]] = [[] for _ in range(parts)]
    for block, end in zip(blocks, ends, strict=True):
        shares[(2 * end - _size(block)) * parts // (2 * ends[-1])].append(block)
    return shares
