"""Training networks.

Ten epochs of Adam through public `fit`, with `preprocess=None`: float32, ReLU, squared error,
shuffled rows. Every contestant makes the same number of updates and must end at a comparable
loss. JAX runs each epoch as one jitted `lax.scan`, with compiling left out; PyTorch uses its
fused Adam; "reference" is `fastml.reference`. Each peer runs in a process pinned to one core and
in one with all cores, and its better time counts.

The share of the peak counts only the multiply-adds of the matrix products, against a loop of
nothing but fused multiply-adds. The time also holds shuffling, reading rows and Adam.
"""

import pytest
from fma_peak import Peak
from network_cases import SIX_SHAPES
from network_peers import Fastml
from network_races import EAGER, JAX, race_fits
from pinned import at_their_best
from report import duration, figure

_times = {}


@pytest.mark.parametrize("case", SIX_SHAPES, ids=str)
def test_six_shapes(race, processes, table, case):
    others = {"alone": Fastml(case, n_jobs=None).run, "peak": Peak(case.multiply_adds)}
    _times[case] = times = race_fits(race, processes, case, JAX | EAGER, 5, others)
    best = {name: t for name, t in at_their_best(times).items() if name not in others}
    table.speed(f"{case}: over JAX", best, 1.15, against=["JAX"], group="JAX")
    eager = min(best["scikit-learn"], best["PyTorch"]) / best["fastml"]
    table.ratios.setdefault("eager", []).append(eager)


def test_means(table):
    table.mean("Geometric mean over JAX", 2, "JAX")
    table.mean("Geometric mean over the faster of scikit-learn and PyTorch", 12, "eager")


def test_one_core(table):
    for case, times in _times.items():
        pair = {"fastml": times["alone"], "JAX": times["JAX", 1]}
        table.speed(f"One core: {case}", pair, 1, group="one core")
    table.mean("One core: geometric mean", 1.5, "one core")


def test_share_of_the_peak(table):
    for case in filter(_times.get, SIX_SHAPES[-2:]):
        ours, peak = (2e-9 * case.multiply_adds / _times[case][key] for key in ("alone", "peak"))
        rates = f"{figure(ours)} GFLOP/s", f"peak {figure(peak)} GFLOP/s"
        table.value(f"One core: {case}", 100 * ours / peak, *rates, at_least=85, unit="%")


def test_threads_slow_nothing_down(table):
    if _times:
        case = min(_times, key=lambda case: _times[case]["alone"] / _times[case]["fastml"])
        ours, alone = _times[case]["fastml"], _times[case]["alone"]
        times = duration(ours), f"`n_jobs=None` {duration(alone)}"
        table.value(f"Least gain from threads: {case}", alone / ours, *times, unit="×")
