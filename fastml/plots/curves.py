"""Training and validation loss, epoch by epoch."""

from typing import Any, NamedTuple

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.plots import canvas

_LOG_RATIO = 10  # of the highest loss to the lowest, from which a log scale shows more


class CurveArtists(NamedTuple):
    ax: Any
    training: Any
    validation: Any  # None without a validation curve
    best: Any


def plot_curves(
    training: Any,
    validation: Any = None,
    *,
    best_epoch: int | None = None,
    loss: str = "loss",
    log: bool | str = "auto",
    ax: Any = None,
) -> CurveArtists:
    """Draw one loss an epoch, and mark the best epoch.

    Parameters
    ----------
    training, validation : 1-D arrays
        A shorter `validation` belongs to the last epochs.
    best_epoch : int or None
        Counted from 1. None: the lowest point of the validation curve, or else of the other.
    loss : str
        The name of the vertical axis.
    log : bool or "auto"
        "auto" takes a log scale if the losses differ tenfold.
    ax : Matplotlib axes or None
    """
    is_log, curves = canvas.check_log(log), {"training": _curve("training", training)}
    if validation is not None and len(validation):
        curves["validation"] = _curve("validation", validation)
    epochs, judge = len(curves["training"]), curves.get("validation", curves["training"])
    first = epochs - len(judge) + 1
    if first < 1:
        raise ValueError(f"validation has {len(judge):,} epochs, but training only {epochs:,}.")
    if best_epoch is None:
        best_epoch = first + int(np.where(np.isnan(judge), np.inf, judge).argmin())
    best_epoch = checks.integer("best_epoch", best_epoch, first, epochs)
    ax = canvas.axes(ax)
    lines = [
        _draw(ax, curve, epochs, label=name, color=colour)
        for (name, curve), colour in zip(curves.items(), (canvas.BLUE, canvas.ORANGE), strict=False)
    ]
    best = _mark_best(ax, best_epoch, judge[best_epoch - first])
    _scale(ax, np.concatenate(list(curves.values())), is_log)
    canvas.label(ax, xlabel="epoch", ylabel=canvas.loss_text(loss))
    canvas.legend(ax, [*lines, best], loc="best")
    return CurveArtists(ax, lines[0], lines[1] if len(lines) > 1 else None, best)


def _curve(name: str, values: Any) -> Array:
    curve = checks.numeric(name, values).astype(np.float64)
    if curve.ndim != 1 or not curve.size:
        raise ValueError(f"{name} must hold one loss an epoch; got shape {curve.shape}.")
    return curve


def _draw(ax: Any, curve: Array, last_epoch: int, **style: Any) -> Any:
    epochs = np.arange(last_epoch - len(curve), last_epoch) + 1
    return ax.plot(epochs, curve, marker="." if last_epoch <= 30 else None, **style)[0]


def _mark_best(ax: Any, epoch: int, loss: float) -> Any:
    ax.axvline(epoch, color=canvas.GREY, linestyle=":", linewidth=1)
    text = f"best: {canvas.figure_text(loss)} at epoch {epoch:,}"
    return ax.plot([epoch], [loss], label=text, **canvas.STAR)[0]


def _scale(ax: Any, losses: Array, is_log: bool | None) -> None:
    shown = losses[np.isfinite(losses)]
    if is_log is None:
        is_log = bool(shown.size and 0 < shown.min() < shown.max() / _LOG_RATIO)
    ax.set_yscale("log" if is_log else "linear")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.grid(alpha=0.25)
