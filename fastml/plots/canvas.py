"""What every picture needs: Matplotlib, axes to draw on, and text that stays text."""

import importlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastml import checks

# Colours that readers with any common colour blindness can tell apart (Okabe and Ito).
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
INK, GREY = "#1a1a1a", "#8c8c8c"

# The marker of a lowest loss.
STAR: dict[str, Any] = {"marker": "*", "markersize": 14, "linestyle": "none", "zorder": 5}
STAR |= {"color": "white", "markeredgecolor": INK, "clip_on": False, "in_layout": False}

# Options for any Matplotlib text, so that "$5 or $10" is not read as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def matplotlib(module: str = "pyplot") -> Any:
    """A submodule of Matplotlib, or the remedy for its absence."""
    try:
        return importlib.import_module(f"matplotlib.{module}")
    except ModuleNotFoundError as error:
        raise ImportError("Plots need Matplotlib: pip install matplotlib") from error


def axes(ax: Any = None, **options: Any) -> Any:
    """`ax`, or the axes of a new figure, made with these options."""
    return matplotlib().figure(layout="constrained").add_subplot(**options) if ax is None else ax


def label(ax: Any, **texts: object) -> None:
    """Set any of `title`, `xlabel`, `ylabel` and `zlabel`, literally."""
    for name, text in texts.items():
        getattr(ax, f"set_{name}")(str(text), **LITERAL)


def legend(owner: Any, artists: Iterable[Any], **options: Any) -> Any:
    """A legend of these artists' labels on axes or a figure, literally, even after a "_"."""
    artists = list(artists)
    box = owner.legend(artists, ["?"] * len(artists), **{"fontsize": "small"} | options)
    for text, artist in zip(box.get_texts(), artists, strict=True):
        text.set(text=artist.get_label(), **LITERAL)
    return box


def figure_text(number: float) -> str:
    """A loss as a reader wants it: three digits, or a whole number with separators."""
    return f"{number:,.0f}" if 999.5 <= abs(number) < 1e9 else f"{number:.3g}"


def loss_text(loss: str) -> str:
    return "0/1 error" if loss == "zero_one" else loss.replace("_", " ")


def check_log(log: Any) -> bool | None:
    """None for "auto"."""
    if not (checks.is_auto(log) or isinstance(log, bool | np.bool_)):
        raise ValueError(f"log must be True, False or 'auto'; got {log!r}.")
    return None if checks.is_auto(log) else bool(log)
