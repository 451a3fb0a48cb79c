"""A key says which column a cell or a feature comes from, and what it is of that column."""

import numpy as np

from fastml.checks import Array

_SLOTS = 1 << 20

# Slots. A number has only part 0; a date has them all.
DATE_PARTS = ("", "weekday", "day of year", "hour")
DATE_PART_SLOPES = (1, 0, 0, 24)  # by the day; the middle two move in steps
YEAR = 365.2425  # days
RAMPS, RAMPS_PER_PART = 256, 64
IS_MISSING = 1000
CODES = 1024  # plus a category's code


def key(column: Array | int, slot: Array | int = 0) -> Array:
    return np.asarray(column, np.int64) * _SLOTS + slot


def column_of(keys: Array) -> Array:
    return keys // _SLOTS


def slot_of(keys: Array) -> Array:
    return keys % _SLOTS


def carried(values: Array, old: Array, new: Array) -> Array:
    """Rows of `values` moved from the places of their `old` keys to the `new`; zero elsewhere."""
    result = np.zeros((len(new), *values.shape[1:]), values.dtype)
    _, sources, targets = np.intersect1d(old, new, assume_unique=True, return_indices=True)
    result[targets] = values[sources]
    return result


def date_part(days: Array, part: int) -> Array:
    """Plain arithmetic, so that an exported model can do the same. Monday is 0."""
    whole = np.floor(days)
    if part == 1:
        return (whole + 3) % 7
    if part == 2:
        return whole % YEAR
    return (days - whole) * 24 if part == 3 else days
