"""The loss as a function of one or two coordinates. Nothing here imports scikit-learn."""

from fastml.surfaces.error import error_surface
from fastml.surfaces.surface import Cell, Surface

__all__ = ["Cell", "Surface", "error_surface"]
