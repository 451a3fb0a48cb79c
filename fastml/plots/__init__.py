"""Pictures of arrays. Matplotlib is imported only when one is drawn."""

from fastml.plots.curves import plot_curves
from fastml.plots.units import plot_units
from fastml.plots.updates import animate_updates, plot_updates

__all__ = ["animate_updates", "plot_curves", "plot_units", "plot_updates"]
