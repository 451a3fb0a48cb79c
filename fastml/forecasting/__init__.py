"""Forecasting from lagged values, over any function that fits a regressor.

`reading` lays a user's rows on a `Calendar` as a `Panel`; `recursion` learns from its `windows`
and rolls forward; `intervals` and `backtests` replay the past; `writing` returns the results in
the user's kind of container.
"""
