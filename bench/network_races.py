"""Race `fit` against peers in pinned processes, and check that all did the same work."""

import network_peers
import pytest
from pinned import Peer

JAX = {"JAX": network_peers.Jax}
EAGER = {
    "scikit-learn": network_peers.ScikitLearn,
    "PyTorch": network_peers.PyTorch,
    "reference": network_peers.Reference,
}
TURNS = {"scikit-learn": 2, "PyTorch": 2, "reference": 1}  # they are slow, and steady
LOSS_TOLERANCE = 1.5  # a factor: each shuffles in its own way, and scikit-learn starts elsewhere


def race_fits(race, processes, case, kinds, rounds, others=None):
    """Best seconds by "fastml", by (peer, cores), and by the names of `others`."""
    ours = network_peers.Fastml(case)
    peers = {
        (name, cores): Peer(process, kind, case, turns=TURNS.get(name))
        for name, kind in kinds.items()
        for cores, process in processes.items()
    }
    times = race(ours.run, peers | (others or {}), rounds, warm_up=False)
    updates, loss = ours.outcome()
    assert updates == case.updates
    for key, peer in peers.items():
        outcome = peer.outcome()
        if (
            outcome.updates != updates
            or not 1 / LOSS_TOLERANCE < outcome.loss / loss < LOSS_TOLERANCE
        ):
            pytest.fail(f"{key} did other work: {outcome} beside {ours.outcome()}")
    return times
