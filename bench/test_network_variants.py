"""Other activations, losses and batches.

The six shapes under *Training networks*, with one thing changed, beside JAX at its better core
count. A row gives the geometric mean of the six ratios and lists them in that order. At batch 1
there are fewer rows: four times the updates of the usual batch.
"""

from statistics import geometric_mean

import pytest
from network_cases import SIX_SHAPES, VARIANTS
from network_races import JAX, race_fits
from pinned import at_their_best
from report import figure


@pytest.mark.parametrize("shape", SIX_SHAPES, ids=str)
@pytest.mark.parametrize("variant", VARIANTS)
def test_variant(race, processes, table, variant, shape):
    times = at_their_best(race_fits(race, processes, VARIANTS[variant](shape), JAX, rounds=2))
    table.ratios.setdefault(variant, []).append(times["JAX"] / times["fastml"])


def test_summary(table):
    for variant, ratios in table.ratios.items():
        listed = ", ".join(f"{figure(ratio)}×" for ratio in ratios)
        table.value(variant, geometric_mean(ratios), listed, "JAX", at_least=1.8, unit="×")
    if ratios := [ratio for group in table.ratios.values() for ratio in group]:
        table.value("**Geometric mean of all**", geometric_mean(ratios), at_least=1.8, unit="×")
        table.value("**Worst of all**", min(ratios), at_least=1, unit="×")
