"""What a fit guarantees of each record, and a file does not. Kernels rely on all of it.

Each function gets a record whose fields have the right types and forms, and are sound themselves.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml import checks
from fastml.architecture import check_activations, check_sizes
from fastml.forecasting.windows import MAX_LAG
from fastml.kernels import optimisers
from fastml.losses import REGRESSION_LOSSES, Loss
from fastml.matrices import MAX_COLUMNS
from fastml.preprocessing import LINEAR, NETWORK, RAW, UNCENTRED, keys
from fastml.preprocessing.categories import FIRST_CODE


def _are_counts(*values: float) -> bool:
    return all(0 <= value <= 2**62 for value in values)


def _are_places(places: Sequence[int], width: int) -> bool:
    return list(places) == sorted(set(places)) and all(0 <= place < width for place in places)


def architecture(record: Any) -> bool:
    sizes = check_sizes("sizes", record.sizes)
    checks.float_dtype(record.dtype)
    return record.activations == check_activations(record.activations, len(sizes) - 2)


def loss(record: Any) -> bool:
    Loss.checked(record.name, record.huber_delta, record.quantile)
    return _are_counts(record.rounding)


def moments(record: Any) -> bool:
    return all(np.all(part >= 0) for part in (record.weights, record.deviations, record.missing))


def features(record: Any) -> bool:
    return _are_counts(record.radius, record.reach)


def encoding(record: Any) -> bool:
    return (record.centres is None) == (record.scales is None)


def schema(record: Any) -> bool:
    width, texts = checks.integer("width", record.width, high=MAX_COLUMNS), record.texts
    columns = [text.column for text in texts]
    checks.memory(64.0 * width, "The columns")
    return (
        (record.names is None or len(record.names) == width)
        and _are_places(columns, width)
        and _are_places(record.dates, width)
        and set(record.zoned) <= set(record.dates)
        and set(record.dates).isdisjoint(columns)
        and 1 <= record.date_parts <= len(keys.DATE_PARTS)
    )


def summary(record: Any) -> bool:
    return record.moments.means.shape == record.numeric_keys.shape and 0 < record.weight < math.inf


def preprocessor(record: Any) -> bool:
    checks.option("style", record.style, (RAW, LINEAR, UNCENTRED, NETWORK))
    checks.float_dtype(record.dtype)
    layout, found, expansion = record.schema, record.feature_keys, record.encoding.features
    numeric = layout.numeric_keys
    if record.stream and not np.array_equal(record.stream.numeric_keys, numeric):
        return False
    if (expansion.numeric if expansion else len(found)) != len(numeric):
        return False
    return (
        np.array_equal(found[: len(numeric)], numeric)
        and (not expansion or expansion.curves.shape[1] == len(found))
        and _are_made_from(layout, found[len(numeric) :])
        and (not record.stream or _are_made_from(layout, record.stream.flag_keys))
    )


def _are_made_from(layout: Any, found: Any) -> bool:
    """Whether these are keys of flags and ramps that the schema's columns can have."""
    codes = {text.column: FIRST_CODE + len(text.labels) for text in layout.texts}
    columns, slots = keys.column_of(found), keys.slot_of(found)
    ramps = range(keys.RAMPS, keys.RAMPS + keys.RAMPS_PER_PART * layout.date_parts)
    return len(np.unique(found)) == len(found) and all(
        0 <= slot - keys.CODES < codes[column]
        if column in codes
        else 0 <= column < layout.width and (slot in ramps or slot == keys.IS_MISSING)
        for column, slot in zip(columns.tolist(), slots.tolist(), strict=True)
    )


def scaling(record: Any) -> bool:
    stream_fits = record.stream is None or record.stream.means.shape == record.scales.shape
    return stream_fits and all(record.scales >= 0) and (record.outputs == 1 or not record.is_flat)


def labels(record: Any) -> bool:
    is_plain = record.indicator is None or record.indicator.kind in "biuf"
    return is_plain and 0 < len(set(record.classes.tolist())) == len(record.classes)


def path(record: Any) -> bool:
    return bool(len(record.updates) and record.updates[0] >= 0 and all(np.diff(record.updates) > 0))


def network_state(record: Any) -> bool:
    moments_needed = {optimisers.RECORD: 0, optimisers.DESCENT: 0, optimisers.ADAM: 2}
    moments_needed |= {optimisers.MOMENTUM: 1, optimisers.NESTEROV: 1}
    vectors = [record.first_moments, record.second_moments]
    return (
        record.optimiser in moments_needed
        and all(vector is not None for vector in vectors[: moments_needed[record.optimiser]])
        and all(v is None or v.dtype == record.theta.dtype for v in [*vectors, record.best_theta])
        and (record.second_moments is None or not (record.second_moments < 0).any())
        and _are_counts(record.updates - record.moments_start, record.moments_start)
        and _are_counts(record.updates, record.rows_seen, record.best_epoch)
        and record.seed >= 0
        and 0 <= record.mean_weight < math.inf
        and len(record.unfinished) in (0, 5)
        and all(map(math.isfinite, record.unfinished))
    )


def network_model(record: Any) -> bool:
    theta, network = record.state.theta, record.network
    is_same = theta.shape == network.theta.shape
    return is_same and theta.dtype == network.dtype == record.preprocessor.dtype


def regresses(model: Any) -> bool:
    return (
        hasattr(model.coding, "is_flat")
        and all(model.coding.scales > 0)
        and model.network.loss in REGRESSION_LOSSES
    )


def classifies(model: Any) -> bool:
    has_classes = len(getattr(model.coding, "classes", ())) > 1
    return has_classes and model.network.loss not in REGRESSION_LOSSES


def reconstructs(model: Any) -> bool:
    sizes = model.network.sizes
    is_mirrored = len(sizes) % 2 == 1 and sizes == sizes[::-1]
    return (
        is_mirrored and hasattr(model.coding, "is_flat") and model.network.loss == "squared_error"
    )


def dice(record: Any) -> bool:
    return record.seed >= 0 and _are_counts(record.throws)


def agent(record: Any) -> bool:
    if record.policy is None or record.baseline is None:
        return record.policy is record.baseline
    policy, baseline = record.policy.network, record.baseline.network
    return (
        regresses(record.baseline)
        and baseline.sizes == (*policy.sizes[:-1], 1)
        and policy.sizes[-1] > 1
        and policy.dtype == baseline.dtype == np.float32
        and hasattr(record.policy.coding, "is_flat")
    )


def perceptron_state(record: Any) -> bool:
    return record.seed >= 0 and _are_counts(record.epoch, record.earlier_passes)


def halfspaces(record: Any) -> bool:
    is_single = record.labels.indicator is None and len(record.labels.classes) > 1
    return is_single and record.preprocessor.dtype == np.float64


def catalogue(record: Any) -> bool:
    starts, rated, width = record.rated_starts, record.rated, record.users.factors.shape[1]
    return (
        np.array_equal(starts[[0, -1]], [0, len(rated)])
        and not np.any(np.diff(starts) < 0)
        and not np.any((rated < 0) | (rated >= len(record.items)))
        and 0 <= record.factors <= width == record.items.factors.shape[1]
        and record.scaling.outputs == 1
        and -math.inf < record.bounds[0] <= record.bounds[1] < math.inf
        and _are_counts(record.alpha)
    )


def calendar(record: Any) -> bool:
    checks.option("kind", record.kind, ("steps", "clock", "weekdays", "months"))
    np.busdaycalendar(record.weekmask)
    return record.step > 0 and 1 <= record.day <= 31


def panel(record: Any) -> bool:
    lengths = record.lengths.tolist()
    return (
        len(record.ids) == len(lengths) and min(lengths) > 0 and sum(lengths) == len(record.values)
    )


def form(record: Any) -> bool:
    """Narwhals imports the library that is named."""
    checks.option("kind", record.kind, ("array", "matrix", "series", "frame"))
    return record.library in ("numpy", "pandas", "polars", "pyarrow", "modin", "cudf")


def history(record: Any) -> bool:
    return len(record.categories) == len(record.form.roles.known) == record.panel.known.shape[1]


def step_predictor(record: Any) -> bool:
    lags, inputs = record.lags.tolist(), len(record.lags) + len(record.inputs.sources)
    fits = bool(lags) and _are_places([0, *lags], MAX_LAG + 1)
    return fits and record.model.n_features_in_ == inputs


def forecaster_fit(record: Any) -> bool:
    series = record.history.panel
    predictors = [record.predictor, *([record.rehearsal.predictor] if record.rehearsal else [])]
    return all(
        len(each.scaling.centres) == len(series.ids)
        and _are_places(np.unique(each.inputs.sources).tolist(), series.known.shape[1])
        for each in predictors
    )
