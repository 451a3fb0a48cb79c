"""A function of one input as a constant plus the curves of its units."""

from typing import Any, NamedTuple

from fastml import checks
from fastml.checks import Array
from fastml.plots import canvas

_COLOURS = (canvas.BLUE, canvas.ORANGE, canvas.GREEN, canvas.PURPLE, "#56b4e9", "#8c510a")


class UnitArtists(NamedTuple):
    ax: Any
    total: Any
    units: list[Any]
    constant: Any
    data: Any  # None without data


def plot_units(
    x: Any,
    parts: Any,
    constant: float = 0.0,
    *,
    data: tuple[Any, Any] | None = None,
    names: tuple[str, str] = ("x", "y"),
    ax: Any = None,
) -> UnitArtists:
    """Draw `constant + parts.sum(axis=1)` in red, and each part as a thin curve.

    Parameters
    ----------
    x : (points,) array, ascending
    parts : (points, units) array
    constant : float
    data : (x, y) or None
        Rows to scatter behind the curves.
    names : the horizontal and the vertical axis
    ax : Matplotlib axes or None
    """
    parts = checks.finite("parts", checks.numeric("parts", parts))
    if parts.ndim != 2 or not parts.size:
        raise ValueError(f"parts must have shape (points, units); got {parts.shape}.")
    x = checks.floats("x", x, parts.shape[:1])
    constant = checks.number("constant", constant, "(-inf, inf)")
    ax = canvas.axes(ax)
    dots = None if data is None else ax.scatter(*data, 12, "#bbbbbb", label="data", linewidths=0)
    level = ax.axhline(constant, color=canvas.GREY, linestyle=":", linewidth=1.2, label="constant")
    units = _draw_parts(ax, x, parts)
    (total,) = ax.plot(x, constant + parts.sum(axis=1), color=canvas.RED, lw=2.5, label="sum")
    named = units if len(units) <= len(_COLOURS) else units[:1]
    canvas.label(ax, xlabel=names[0], ylabel=names[1])
    canvas.legend(ax, [*([dots] if dots else []), total, *named, level], loc="best", ncols=2)
    return UnitArtists(ax, total, units, level, dots)


def _draw_parts(ax: Any, x: Array, parts: Array) -> list[Any]:
    """A few get a colour and a name each; many share one."""
    count = parts.shape[1]
    if count > len(_COLOURS):
        return ax.plot(x, parts, color=canvas.BLUE, lw=0.8, alpha=0.5, label=f"{count:,} units")
    return [
        ax.plot(x, part, color=colour, linewidth=1.2, label=f"unit {unit}")[0]
        for unit, (part, colour) in enumerate(zip(parts.T, _COLOURS, strict=False))
    ]
