"""Schedules: the factor on the learning rate after `done` of the `planned` updates."""

import math
from collections.abc import Callable
from typing import TypeAlias

Schedule: TypeAlias = Callable[[int, int], float]

WARM_UP = 0.1  # the share of the updates in which a linear or cosine schedule rises


def constant(done: int, planned: int) -> float:
    return 1.0


def invscaling(done: int, planned: int, power: float = 0.5) -> float:
    return 1 / (done + 1) ** power


def linear(done: int, planned: int) -> float:
    progress = (done + 1 / 2) / planned  # at the middle of the update, so that no rate is zero
    return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


def cosine(done: int, planned: int) -> float:
    progress = (done + 1 / 2) / planned
    if progress < WARM_UP:
        return progress / WARM_UP
    return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


SCHEDULES: dict[str, Schedule] = {
    "constant": constant,
    "invscaling": invscaling,
    "linear": linear,
    "cosine": cosine,
}
