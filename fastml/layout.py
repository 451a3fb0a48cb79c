"""Lay a network's parameters and a worker's scratch cells out in memory."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.activations import ACTIVATIONS
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.packing import repack
from fastml.kernels.records import Layer, Plan
from fastml.kernels.target import CACHE_LINE, lane_count

_ALIASING_BYTES = 512  # rows a multiple of this apart crowd into a few cache sets


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def row_step(width: int, dtype: np.dtype[Any]) -> int:
    """The distance between rows of this width: whole vectors, spread over the cache."""
    step = round_up(width, lane_count(dtype))
    return step if step * dtype.itemsize % _ALIASING_BYTES else step + CACHE_LINE // dtype.itemsize


class Needs(NamedTuple):
    """What a pass will ask of its cells."""

    capacity: int  # rows at once
    columns: int = 0  # of a table that is expanded
    sparse: bool = False
    learns: bool = False
    dropout: bool = False
    input_gradient: bool = False
    strips: int = 0  # into which the first layer's units are cut, if at all
    padded: bool = True  # False: read the parameters in θ's own order, where they lie


class _Allocator:
    """Hands out offsets, each on a cache line."""

    def __init__(self, dtype: np.dtype[Any], start: int = 0) -> None:
        self.line = CACHE_LINE // dtype.itemsize
        self.size = round_up(start, self.line)

    def take(self, count: int) -> int:
        offset, self.size = self.size, self.size + round_up(count, self.line)
        return offset


class Layout:
    """A `Plan` and the sizes of the buffers that it indexes. It never changes."""

    def __init__(self, architecture: Architecture, needs: Needs) -> None:
        self.architecture, self.needs, self.dtype = architecture, needs, architecture.dtype
        self.lanes = lane_count(self.dtype)
        self.layers = [
            Layer(inputs=inputs, units=units, activation=ACTIVATIONS.index(name))
            for (inputs, units), name in zip(
                architecture.shapes, [*architecture.activations, "identity"], strict=True
            )
        ]
        self.strips = self._cut_strips()
        self.stored_layers = self.strips + self.layers[bool(self.strips) :]
        self.parameter_size = self._pad_parameters() if needs.padded else self._find_parameters()
        self.transposes_size = self._place_transposes()
        # Dot products with W beat keeping Wᵀ up to date only for the smallest batches.
        self.keeps_transposes = needs.learns and needs.capacity > 4
        self.plan = self._place_cells()
        if self.strips:
            self.plan.point("strips", self.strips)
            self.plan.strip_count = len(self.strips)
        self.strip_plans = self._place_strips()

    def _cut_strips(self) -> list[Layer]:
        """Each is stored as a layer of its own, so that its weights lie together."""
        if not self.needs.strips:
            return []
        first, count = self.layers[0], self.needs.strips
        vectors = -(-first.units // self.lanes)
        edges = [min(vectors * i // count * self.lanes, first.units) for i in range(count + 1)]
        return [
            Layer(
                inputs=first.inputs,
                units=last - start,
                activation=first.activation,
                first_unit=start,
            )
            for start, last in itertools.pairwise(edges)
        ]

    def _find_parameters(self) -> int:
        start = 0
        for layer in self.layers:
            layer.weights, layer.input_step, layer.unit_step = start, layer.units, 1
            layer.biases = start + layer.inputs * layer.units
            start = layer.biases + layer.units
        return start

    def _pad_parameters(self) -> int:
        """Biases follow their weights. The head is stored transposed."""
        room = _Allocator(self.dtype)
        *hidden, head = self.stored_layers
        for layer in hidden:
            layer.input_step, layer.unit_step = row_step(layer.units, self.dtype), 1
            layer.weights = room.take(round_up(layer.inputs + 1, self.lanes) * layer.input_step)
            layer.biases = layer.weights + layer.inputs * layer.input_step
        head.input_step, head.unit_step = 1, row_step(head.inputs, self.dtype)
        head.weights = room.take(head.units * (head.unit_step + 1))
        head.biases = head.weights + head.units * head.unit_step
        return room.size

    def _place_transposes(self) -> int:
        room = _Allocator(self.dtype)
        for layer in self.layers[1:-1]:
            rows = round_up(layer.units, self.lanes)
            layer.transposed = room.take(rows * row_step(layer.inputs, self.dtype))
        return room.size

    def _place_cells(self) -> Plan:
        needs, head = self.needs, self.layers[-1]
        room = _Allocator(self.dtype, start=1)  # offset 0 means "none"
        rows, batch_step = needs.capacity, row_step(needs.capacity, self.dtype)
        step = 0 if needs.sparse else row_step(self.layers[0].inputs, self.dtype)
        values, slopes = room.take(rows * step), 0
        deltas = room.take(rows * step) if needs.input_gradient else 0
        for layer in self.layers:
            layer.source, layer.source_step = values, step
            layer.source_slopes, layer.source_deltas = slopes, deltas
            if layer is head:  # the loss turns its scores into deltas in place
                step, slopes = batch_step, 0
                values = deltas = room.take(head.units * step)
            else:
                step = row_step(layer.units, self.dtype)
                values = room.take(rows * step)
                keeps_slopes = needs.dropout or ACTIVATIONS[layer.activation] != "relu"
                slopes = room.take(rows * step) if needs.learns and keeps_slopes else 0
                deltas = room.take(rows * step) if needs.learns else 0
            layer.output, layer.output_step, layer.slopes, layer.deltas = (
                values,
                step,
                slopes,
                deltas,
            )
        columns_step = round_up(needs.columns, self.lanes)
        return Plan(
            layers=self.layers,
            depth=len(self.layers),
            capacity=rows,
            columns=room.take(rows * columns_step),
            columns_step=columns_step,
            targets=room.take(head.units * batch_step),
            row_weights=room.take(batch_step),
            row_losses=room.take(batch_step),
            spare=room.take(head.inputs if head.input_step > 1 and head.source_step else 0),
            picked=room.take(rows * 8 // self.dtype.itemsize),
            size=room.size,
            zeros=aligned_zeros(max(self.architecture.sizes), self.dtype),
            ones=np.ones(batch_step, self.dtype),
        )

    def _place_strips(self) -> list[Plan]:
        """Plans of one layer. Each reads the rows for itself, and writes into the common output."""
        plan, first = self.plan, self.layers[0]
        plans: list[Plan] = []
        room = _Allocator(self.dtype, plan.size)
        for strip in self.strips:
            strip.source = room.take(plan.capacity * first.source_step) if plans else first.source
            strip.source_step, strip.output_step = first.source_step, first.output_step
            strip.output = first.output + strip.first_unit
            strip.deltas = first.deltas + strip.first_unit
            own = Plan.from_buffer_copy(plan)
            own.point("layers", [strip])
            own.columns = room.take(plan.capacity * plan.columns_step)
            own.picked = room.take(plan.capacity * 8 // self.dtype.itemsize)
            plans.append(own)
        plan.size = room.size
        return plans

    def pad(self, theta: Array, out: Array | None = None) -> Array:
        """A vector ordered as θ, in this layout."""
        out = aligned_zeros(self.parameter_size, self.dtype) if out is None else out
        plain = np.ascontiguousarray(theta, self.dtype).reshape(self.architecture.parameter_count)
        repack[self.dtype](self.plan, out, plain, 1)
        return out

    def unpad(self, padded: Array) -> Array:
        theta = np.empty(self.architecture.parameter_count, self.dtype)
        repack[self.dtype](self.plan, padded, theta, 0)
        return theta


@functools.lru_cache(maxsize=64)
def layout_for(architecture: Architecture, needs: Needs) -> Layout:
    return Layout(architecture, needs)


def row_work(architecture: Architecture, entries: float | None = None) -> float:
    """The cost of one row's forward pass, in float32 multiply-adds.

    `entries` is the mean count of a sparse row's stored values.
    """
    lanes, work = lane_count(architecture.dtype), 0.0
    for index, (inputs, units) in enumerate(architecture.shapes):
        is_head = index == len(architecture.shapes) - 1
        if index == 0 and entries is not None:
            work += 4 * (entries + 1) * (lanes * units if is_head else round_up(units, lanes))
        else:
            work += (inputs + 2 * lanes) * (units if is_head else round_up(units, lanes))
    reading = 0 if entries is not None else 4 * architecture.sizes[0]
    return (work + reading + 100) * architecture.dtype.itemsize / 4
