"""Training networks.

Ten epochs of Adam through public `fit`, with `preprocess=None`: float32, ReLU, squared error,
shuffled rows. Every contestant makes the same number of updates and must end at a comparable
loss. JAX runs each epoch as one jitted `lax.scan`, with compiling left out; PyTorch uses its
fused Adam; "reference" is `fastml.reference`. Each peer runs in a process pinned to one core and
in one with all cores, and its better time counts.

The share of the peak sets the multiply-adds of the dense matrix products against a loop of nothing
but fused multiply-adds. The time also holds shuffling, reading rows and Adam. fastml skips the
zeros that ReLU leaves, so the share can pass 100%; with tanh there are none to skip.

![The speeds of the four libraries on the six shapes](images/training.png)
"""

import chart
import pytest
from fma_peak import Peak
from network_cases import SIX_SHAPES
from network_peers import Fastml
from network_races import EAGER, JAX, race_fits
from pinned import at_their_best
from report import figure

_times = {}


@pytest.mark.parametrize("case", SIX_SHAPES, ids=str)
def test_six_shapes(race, processes, table, case):
    others = {"alone": Fastml(case, n_jobs=None).run}
    _times[case] = times = race_fits(race, processes, case, JAX | EAGER, 5, others)
    best = {name: t for name, t in at_their_best(times).items() if name not in others}
    table.speed(f"{case}: over JAX", best, 1.15, against=["JAX"], group="JAX")
    eager = min(best["scikit-learn"], best["PyTorch"]) / best["fastml"]
    table.ratios.setdefault("eager", []).append(eager)


def test_means(table, pytestconfig):
    if pytestconfig.getoption("--write-docs") and len(_times) == len(SIX_SHAPES):
        best = {case: at_their_best(times) for case, times in _times.items()}
        chart.draw(best, pytestconfig.rootpath / "docs" / "images" / "training.png")
    table.mean("Geometric mean over JAX", 2, "JAX")
    table.mean("Geometric mean over the faster of scikit-learn and PyTorch", 12, "eager")


def test_one_core(table):
    for case, times in _times.items():
        pair = {"fastml": times["alone"], "JAX": times["JAX", 1]}
        table.speed(f"One core: {case}", pair, 1, group="one core")
    table.mean("One core: geometric mean", 1.5, "one core")


@pytest.mark.parametrize("case", SIX_SHAPES[-2:], ids=str)
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_share_of_the_peak(race, table, activation, case):
    ours = Fastml(case._replace(activation=activation), n_jobs=None)
    times = race(ours.run, {"peak": Peak(case.multiply_adds)}, rounds=2, warm_up=False)
    ours, peak = (2e-9 * case.multiply_adds / seconds for seconds in times.values())
    rates = f"{figure(ours)} GFLOP/s", f"peak {figure(peak)} GFLOP/s"
    label, target = f"One core's peak, {activation}: {case}", 85 if activation == "relu" else None
    table.value(label, 100 * ours / peak, *rates, at_least=target, unit="%")
