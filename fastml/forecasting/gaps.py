"""Gaps in the values that a forecast starts from: name them, or fill them on request."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.forecasting.panel import Panel


def filled(panel: Panel, fill: Any) -> Panel:
    """`fill` is None, a number, or "interpolate", which holds the nearest value at either end."""
    if fill is None:
        return panel
    values = panel.values.copy()
    if not isinstance(fill, str):
        values[np.isnan(values)] = checks.number("fill", fill, "(-1e150, 1e150)")
    elif fill != "interpolate":
        raise ValueError(f"fill must be None, 'interpolate' or a number; got {fill!r}.")
    for series in np.split(values, panel.offsets[1:]):  # views
        if (missing := np.isnan(series)).any():
            present = np.flatnonzero(~missing)
            series[missing] = np.interp(np.flatnonzero(missing), present, series[present])
    return replace(panel, values=values)


def refuse_gaps(panel: Panel, lags: Array) -> None:
    """Every series needs a value at these lags before its end."""
    steps = -lags[::-1]
    missing = np.isnan(panel.around(panel.values, np.arange(len(panel.ids)), panel.ends, steps))
    if not len(broken := np.flatnonzero(missing.any(axis=1))):
        return
    positions = panel.ends[broken[0]] + steps[missing[broken[0]]]
    listed = ", ".join(map(panel.calendar.label, positions[:3]))
    more = f" and {len(positions) - 3:,} more" if len(positions) > 3 else ""
    others = f" {len(broken) - 1:,} other series have gaps there too." if len(broken) > 1 else ""
    raise ValueError(
        f"The last window of {panel.name(broken[0])} has no value for {listed}{more}.{others} "
        "Pass fill='interpolate', or fill=0 if nothing was counted then."
        + " If the last rows lie in the future, drop them."
        * bool(missing[broken[0], -1])
    )
