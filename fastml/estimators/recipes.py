"""Check the parameters of training, and name them as the trainer does."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastml import checks, threads
from fastml.kernels.optimisers import SCHEDULES

DECAYING = ("linear", "cosine")  # schedules that need to know where the fit ends
UNLIMITED = 2**62


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingParameters:
    """The constructor arguments that networks and linear models share."""

    solver: str = "adam"
    alpha: float = 0.0
    weight_decay: float | str = "auto"
    learning_rate_init: float | str = "auto"
    learning_rate: str = "auto"
    power_t: float = 0.5
    batch_size: int | str | None = "auto"
    shuffle: bool = True
    momentum: float = 0.0
    nesterovs_momentum: bool = False
    beta_1: float = 0.9
    beta_2: float | str = "auto"
    epsilon: float = 1e-8
    max_iter: int | str = "auto"
    max_updates: int | None = None
    tol: float | str = "auto"
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int | str = "auto"
    warm_start: bool = False
    record_path: bool = False
    preprocess: str | None = "auto"
    random_state: Any = None
    n_jobs: int | str | None = "auto"
    verbose: bool | int = False


PARAMETERS_DOC = """alpha : float
        Adds alpha/2·‖W‖² to the mean loss, on the prepared columns; biases are left out.
    weight_decay : float or "auto"
        Decoupled decay: each update shrinks W by rate × weight_decay.
    learning_rate_init : float or "auto"
        A number is the rate of every layer. "auto" also chooses the other "auto" settings.
    learning_rate : "auto", "constant", "invscaling", "linear" or "cosine"
        The schedule. The last two warm up for a tenth of the fit, then fall to zero.
        With a numeric `learning_rate_init`, "auto" is "constant".
    power_t : float
        "invscaling" divides the rate by (updates + 1) ** power_t.
    batch_size : int, "auto" or None
        None takes all rows at once.
    shuffle : bool
    momentum, nesterovs_momentum : float, bool
        For `solver="sgd"`; 0 is plain gradient descent.
    beta_1, beta_2, epsilon : float
        For `solver="adam"`.
    max_iter : int or "auto"
        The limit on epochs, or on iterations of L-BFGS.
    max_updates : int or None
        The limit on batches.
    tol : float or "auto"
        Stop once no entry of the gradient exceeds this for a whole epoch.
    early_stopping : bool or "auto"
        Watch the validation loss and keep the best epoch's weights. The rows are `X_val`, or
        else a `validation_fraction` of X. "auto" does so if `X_val` is given.
    n_iter_no_change : int or "auto"
        Stop after this many epochs without a better validation loss.
    warm_start : bool
        Let `fit` go on from where the last one ended.
    record_path : bool
        Keep θ along the way in `path_`, in bounded memory.
    preprocess : "auto" or None
        None leaves inputs and targets untouched, and takes only finite numbers.
    random_state : int, NumPy generator or None
    n_jobs : int, "auto" or None
        The most threads to use. Results do not depend on it.
    verbose : bool
        Show a progress bar."""

_Check = Callable[[str, Any], Any]


def _within(interval: str) -> _Check:
    return functools.partial(checks.number, interval=interval)


def _count_or(unlimited: int | None) -> _Check:
    return lambda name, value: unlimited if value is None else checks.integer(name, value)


# parameter: (the trainer's name for it, its check, whether it may be "auto")
_SETTINGS: dict[str, tuple[str, _Check, bool]] = {
    "alpha": ("alpha", checks.number, False),
    "weight_decay": ("weight_decay", checks.number, True),
    "dropout": ("dropout", _within("[0, 1)"), True),
    "label_smoothing": ("label_smoothing", _within("[0, 1)"), True),
    "learning_rate_init": ("rate", _within("(0, inf)"), True),
    "learning_rate": ("schedule", functools.partial(checks.option, options=SCHEDULES), True),
    "power_t": ("power_t", checks.number, False),
    "batch_size": ("batch_size", _count_or(UNLIMITED), True),
    "shuffle": ("shuffle", checks.flag, False),
    "momentum": ("momentum", _within("[0, 1)"), False),
    "nesterovs_momentum": ("nesterov", checks.flag, False),
    "beta_1": ("beta_1", _within("[0, 1)"), False),
    "beta_2": ("beta_2", _within("[0, 1)"), True),
    "epsilon": ("epsilon", _within("(0, inf)"), False),
    "max_iter": ("epochs", checks.integer, True),
    "max_updates": ("max_updates", _count_or(None), False),
    "tol": ("tol", checks.number, True),
    "n_iter_no_change": ("patience", checks.integer, True),
    "fit_intercept": ("moves_biases", checks.flag, False),
    "record_path": ("record_path", checks.flag, False),
}


def given_settings(parameters: TrainingParameters, solvers: tuple[str, ...]) -> dict[str, Any]:
    """The fields of a `Recipe` that the user has fixed; one `rate` stands for its `rates`."""
    threads.check_n_jobs(parameters.n_jobs)
    checks.flag("warm_start", parameters.warm_start)
    checks.number("validation_fraction", parameters.validation_fraction, "(0, 1)")
    if not checks.is_auto(parameters.early_stopping):
        checks.flag("early_stopping", parameters.early_stopping)
    given = {
        "solver": checks.option("solver", parameters.solver, solvers),
        "n_jobs": parameters.n_jobs,
    }
    for name, value in vars(parameters).items():
        if name in _SETTINGS:
            field, check, may_be_auto = _SETTINGS[name]
            if not (may_be_auto and checks.is_auto(value)):
                given[field] = check(name, value)
    if given["max_updates"]:
        given.setdefault("epochs", UNLIMITED)
    return given


def for_stream(given: dict[str, Any]) -> dict[str, Any]:
    """One pass over a chunk, whose stream has no known end."""
    if given.get("schedule") in DECAYING:
        raise ValueError(
            f"learning_rate={given['schedule']!r} must know where training ends, which "
            "partial_fit cannot. Use 'constant' or 'invscaling'."
        )
    solver = "adam" if given["solver"] == "auto" else given["solver"]
    return {"schedule": "constant"} | given | {"solver": solver, "epochs": 1, "max_updates": None}
