"""The gradient of a network's scores by a table's columns: back through the preprocessing too."""

import numpy as np
import scipy.sparse

from fastml import checks, stages
from fastml.checks import Array
from fastml.network import Network
from fastml.preprocessing import Preprocessor, keys
from fastml.source import Features, Source

_ON_A_CORNER = 1e-9  # in ramp heights
_FAR = 1e9  # spreads; softening is flat long before


def score_gradients(preprocessor: Preprocessor, network: Network, cells: Array) -> Array:
    """(rows, outputs, columns), from the rows as `Preprocessor.cells` gives them."""
    schema, encoding, outputs = preprocessor.schema, preprocessor.encoding, network.sizes[-1]
    checks.memory(24.0 * len(cells) * outputs * schema.cell_count, "The gradient for X")
    numeric = len(schema.numeric_keys)
    centres = np.zeros(numeric) if encoding.centres is None else encoding.centres[:numeric]
    scales = np.ones(numeric) if encoding.scales is None else encoding.scales[:numeric]
    expansion = _Expansion(encoding.features) if encoding.features else None
    source, theta = Source(cells, encoding), network.theta
    result = np.empty((len(cells), outputs, numeric))
    for output in range(outputs):
        chosen = np.broadcast_to(np.arange(outputs) == output, (len(cells), outputs))
        chunks = stages.input_gradient_chunks(network.architecture, theta, source, chosen)
        for rows, chunk in chunks:
            numbers = cells[rows, :numeric]
            if expansion:
                chunk = expansion.backward((numbers - centres) * scales, chunk)
            result[rows, output] = np.where(np.isnan(numbers), 0, chunk * scales)
    return result if schema.is_numeric else _by_column(schema.numeric_keys, schema.width, result)


def _by_column(numeric_keys: Array, width: int, by_cell: Array) -> Array:
    result = np.zeros((*by_cell.shape[:2], width))
    columns, parts = keys.column_of(numeric_keys), keys.slot_of(numeric_keys)
    for cell, (column, part) in enumerate(zip(columns, parts, strict=True)):
        result[..., column] += by_cell[..., cell] * keys.DATE_PART_SLOPES[part]
    return result


class _Expansion:
    """The backward pass of `kernels.expansion`."""

    def __init__(self, features: Features) -> None:
        self._features = features
        column, _, width, is_ramp = features.groups.T
        on_ramp = np.flatnonzero(np.repeat(is_ramp, width))
        self._ramps, self._owners = features.numeric + on_ramp, np.repeat(column, width)[on_ramp]
        knots, slopes, lows, highs = features.curves[:, self._ramps, None]
        self._middles = knots + (lows + highs) / 2 / slopes
        self._half_widths, self._margins = (highs - lows) / 2 / slopes, _ON_A_CORNER / slopes
        self._half_slopes = scipy.sparse.csr_array(  # sums each column's ramps
            (slopes[:, 0] / 2, (self._owners, np.arange(len(on_ramp)))),
            (features.numeric, len(on_ramp)),
        )

    def backward(self, scaled: Array, gradient: Array) -> Array:
        """(rows, numeric) by the scaled numbers, from (rows, features) by the features."""
        features = self._features
        values, softness = np.clip(scaled, -_FAR, _FAR), 1.0
        if features.reach:
            inner = np.clip(values, -features.radius, features.radius)
            shrink = 1 / np.sqrt(1 + np.square((values - inner) / features.reach))
            values, softness = inner + (values - inner) * shrink, shrink * shrink * shrink
        # Training values lie right on the corners of ramps, where each side counts for half.
        beyond = np.abs(values.T[self._owners] - self._middles) - self._half_widths
        halves = (beyond < self._margins).view(np.int8) + (beyond < -self._margins).view(np.int8)
        by_ramps = self._half_slopes @ (gradient.T[self._ramps] * halves)
        return (gradient[:, : features.numeric] + by_ramps.T) * softness
