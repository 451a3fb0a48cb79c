"""A landscape's rows: the first layer's products and the targets, packed for the kernels."""

import numpy as np

from fastml import stages
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.memory import aligned_zeros
from fastml.layout import round_up
from fastml.source import Source
from fastml.sweep import Dataset

_SLAB_BYTES = 1 << 22  # of products that are held at once
_BLOCK_BYTES = 1 << 18  # of those that stay in the cache while the cells go by


class Slabs:
    """With an `input_step`, products lie as `Kinks` wants them, and else as a `Survey` does."""

    def __init__(
        self, architecture: Architecture, data: Dataset, vectors: Array, width: int, input_step: int
    ) -> None:
        self._data, self._dtype, self._mean_weight = data, architecture.dtype, data.mean_weight
        (inputs, units), self._outputs = architecture.shapes[0], architecture.sizes[-1]
        self._width, self._by_rows, step = width, input_step > 0, input_step or units
        # A layer three times as wide gives all three products; its head is not used.
        self._tripled = Architecture((inputs, 3 * step, 1), ("identity",), self._dtype)
        self._theta = np.zeros(self._tripled.parameter_count, self._dtype)
        first = self._theta[: (inputs + 1) * 3 * step].reshape(-1, 3, step).transpose(1, 0, 2)
        first[..., :units] = vectors[:, : (inputs + 1) * units].reshape(3, -1, units)
        first[0, -1, units : units + 1] = 1  # in the padding: the unit behind the next biases

        lines = 3 * step + self._outputs + 1
        self.chunk_step, row_bytes = lines * width, lines * self._dtype.itemsize
        # Mixing the later layers' parameters costs as much as some ten rows, once a block.
        self.block = round_up(max(_BLOCK_BYTES // row_bytes, 256), width)
        self.rows = round_up(_SLAB_BYTES // row_bytes + 1, self.block)

    def pack(self, rows: slice) -> Array:
        """(chunks, chunk_step), flat."""
        products, ends = self._products(rows), self._targets(rows)
        products[ends[:, -1] == 0] = 0  # rows of no weight must not overflow
        chunks = aligned_zeros(-(-len(ends) // self._width) * self.chunk_step, self._dtype)
        parts = np.hsplit(chunks.reshape(-1, self.chunk_step), [products.shape[1] * self._width])
        for part, values, by_rows in zip(parts, (products, ends), (self._by_rows, 0), strict=True):
            if spare := -len(values) % self._width:
                values = np.pad(values, ((0, spare), (0, 0)))
            blocks = values.reshape(len(part), self._width, -1)
            part[:] = (blocks if by_rows else blocks.transpose(0, 2, 1)).reshape(part.shape)
        return chunks

    def _products(self, rows: slice) -> Array:
        source = self._data.source
        part = Source(source.matrix[rows], source.encoding)
        try:
            return stages.hidden_activations(self._tripled, self._theta, part)[0]
        except ValueError:  # it counted the bad row from the start of the slab
            source.explain_bad_input(self._dtype)

    def _targets(self, rows: slice) -> Array:
        """(rows, outputs + 1), with the weights last."""
        values, weights = self._data.targets.values[rows], self._data.targets.weights
        ends = np.zeros((len(values), self._outputs + 1), self._dtype)
        if values.ndim == 1:
            ends[np.arange(len(values)), values] = 1
        else:
            ends[:, :-1] = values
        ends[:, -1] = 1 if weights is None else weights[rows] / self._mean_weight
        ends[ends[:, -1] == 0] = 0
        return ends
