"""Shapes drawn at random.

The work of *Training networks* on 30 log-uniform draws: 1 to 1,024 inputs and units, 1 to 6
layers, 1 to 30 outputs, batches of 1 to 4,096, and 100 to a million rows. A job of more than a
few seconds is drawn again. The five worst are listed. `FASTML_BENCH_SEED` draws other shapes.
Very short fits pull the mean down, so it depends on the draw: seed 7 gives 1.88×, a miss.
"""

import os

import pytest
from network_cases import drawn_cases
from network_races import JAX, race_fits
from pinned import at_their_best

CASES = drawn_cases(30, int(os.environ.get("FASTML_BENCH_SEED", 1)))

_times = {}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_draw(race, processes, table, case):
    _times[case] = times = at_their_best(race_fits(race, processes, case, JAX, rounds=3))
    table.ratios.setdefault("all", []).append(times["JAX"] / times["fastml"])


def test_summary(table):
    for case in sorted(_times, key=lambda case: _times[case]["JAX"] / _times[case]["fastml"])[:5]:
        table.speed(str(case), _times[case], 1)
    table.mean(f"Geometric mean of all {len(_times)}", 2, "all")
