"""Solvers that reach a linear model's optimum, whatever the scale of the data."""

from fastml.linear.optimum import solve

__all__ = ["solve"]
