"""Choose how cells are scaled and widened into features.

The ramps are the piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022). Robust
scaling with a soft clip follows RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
"""

from typing import NamedTuple

import numpy as np

from fastml import stages
from fastml.checks import Array
from fastml.kernels.expansion import MISSING
from fastml.moments import FLOAT64, inverse
from fastml.preprocessing import keys
from fastml.preprocessing.schema import Schema
from fastml.preprocessing.summary import Sample, Summary
from fastml.source import Encoding, Features, Source

RADIUS, REACH = 2.0, 3.0  # in spreads: values are kept up to RADIUS, and stay within the sum
MOST_RAMPS, LEAST_RAMPS, RAMP_BUDGET = 24, 4, 512
RAMP_HEIGHT = 0.7


class _Group(NamedTuple):
    cell: int
    is_ramp: bool
    keys: Array
    curves: Array  # (4, features): knots, slopes, lows, highs


def standardised(
    schema: Schema, summary: Summary, centred: bool, soft: bool
) -> tuple[Encoding, Array]:
    """Mean 0 and deviation 1, with a flag for each category. Returns the features' keys too."""
    moments = summary.moments
    if summary.nonzero is not None:
        # Zeros stay zeros. The spread is that of the values, so that a rare word is no giant.
        spreads = moments.deviations if centred and not soft else moments.root_mean_squares
        scales = inverse(spreads) * np.sqrt(summary.nonzero / summary.weight)
        return Encoding(np.zeros(len(scales)), scales), summary.numeric_keys
    centres = moments.means * centred
    scales = inverse(moments.deviations if centred else moments.root_mean_squares)
    return _assembled(schema, centres, scales, _flags(schema, summary, centred), soft)


def robust(schema: Schema, summary: Summary, sample: Sample) -> tuple[Encoding, Array]:
    """Median 0 and quartiles 1 apart, softly clipped, with ramps between the quantiles."""
    moments, numeric = summary.moments, len(summary.numeric_keys)
    median, spreads = _medians_and_spreads(sample)
    scales = inverse(np.where(spreads > 0, spreads, moments.deviations))
    groups = _flags(schema, summary, centred=True)
    count = min(MOST_RAMPS, RAMP_BUDGET // max(numeric, 1))
    if numeric and count >= LEAST_RAMPS:
        softening = Encoding(median, scales, True, _features(numeric, [], soft=True))
        edges = sample.knots(count + 1, np.arange(numeric))
        edges = stages.encoded(Source(edges, softening), FLOAT64)
        groups = [*_ramps(summary.numeric_keys, edges), *groups]
    return _assembled(schema, median, scales, groups, soft=True)


def _medians_and_spreads(sample: Sample) -> tuple[Array, Array]:
    quartiles = np.nan_to_num(sample.quantiles(np.linspace(0, 1, 5)))
    lowest, lower, median, upper, highest = quartiles
    spreads = upper - lower
    # Where many rows share a value, as in a column of mostly zeros, the others set the scale.
    tied = np.flatnonzero((quartiles[1:] == quartiles[:-1]).any(axis=0))
    knots = sample.knots(5, tied)
    spreads[tied] = np.maximum(spreads[tied], knots[3] - knots[1])
    return median, np.where(spreads > 0, spreads, highest / 2 - lowest / 2)


def _ramps(numeric_keys: Array, edges: Array) -> list[_Group]:
    groups = []
    for cell, (key, column) in enumerate(zip(numeric_keys, edges.T, strict=True)):
        knots = column[np.diff(column, prepend=-np.inf) > 1e-4]  # float32 must tell them apart
        if len(knots) > 2:
            highs = np.full(len(knots) - 1, RAMP_HEIGHT / 2)
            curves = np.array(
                [(knots[1:] + knots[:-1]) / 2, 2 * highs / np.diff(knots), -highs, highs]
            )
            # The outer ramps go on past the data, so that a trend does too.
            curves[2, 0] *= len(knots)
            curves[3, -1] *= len(knots)
            first = keys.RAMPS + keys.slot_of(key) * keys.RAMPS_PER_PART
            own = keys.key(keys.column_of(key), first + np.arange(len(highs)))
            groups.append(_Group(cell, True, own, curves))
    return groups


def _flags(schema: Schema, summary: Summary, centred: bool) -> list[_Group]:
    if not len(summary.flag_keys):
        return []
    columns, slots = keys.column_of(summary.flag_keys), keys.slot_of(summary.flag_keys)
    lows = -summary.flag_weights / summary.weight * centred
    knots = np.where(slots == keys.IS_MISSING, MISSING, slots - keys.CODES)
    curves = np.array([knots, np.zeros(len(lows)), lows, lows + 1])
    owners = [
        *keys.column_of(schema.numeric_keys).tolist(),
        *(text.column for text in schema.texts),
    ]
    cells = {owner: cell for cell, owner in reversed(list(enumerate(owners)))}
    runs = np.split(np.arange(len(columns)), np.flatnonzero(np.diff(columns)) + 1)
    return [
        _Group(cells[columns[run[0]]], False, summary.flag_keys[run], curves[:, run])
        for run in runs
    ]


def _features(numeric: int, groups: list[_Group], soft: bool) -> Features:
    widths = [len(group.keys) for group in groups]
    starts = np.cumsum([numeric, *widths])
    table = [(group.cell, starts[i], widths[i], group.is_ramp) for i, group in enumerate(groups)]
    curves = np.hstack([np.zeros((4, numeric)), *(group.curves for group in groups)])
    return Features(numeric, RADIUS, REACH * soft, np.array(table, np.int64).reshape(-1, 4), curves)


def _assembled(
    schema: Schema, centres: Array, scales: Array, groups: list[_Group], soft: bool
) -> tuple[Encoding, Array]:
    features = _features(len(centres), groups, soft) if groups or soft else None
    if codes := len(schema.texts):  # they pass unscaled
        centres, scales = np.append(centres, np.zeros(codes)), np.append(scales, np.ones(codes))
    feature_keys = np.concatenate([schema.numeric_keys, *(group.keys for group in groups)])
    return Encoding(centres, scales, True, features), feature_keys
