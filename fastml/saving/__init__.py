"""Models as files of arrays and JSON. docs/saving.md gives the format."""

import os
from typing import Any

from fastml.errors import ModelFileError, TooLargeError
from fastml.saving import container, registry
from fastml.saving.decoding import decode
from fastml.saving.encoding import encode

__all__ = ["load", "save"]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, a `Network` or a `Surface`, with all it needs to go on training.

    The file at `path` is replaced in one step, or not at all.
    """
    if registry.name_of(model) not in registry.PUBLIC:
        raise TypeError(
            f"save(model, path) takes one of fastml's own models, not a {type(model).__name__}. "
            "For a Pipeline or a subclass, use joblib.dump."
        )
    if registry.name_of(model) in registry.ESTIMATORS:
        model._model  # noqa: B018 (raises NotFittedError)
    description, tensors = encode(model)
    try:
        decode(description, tensors)
    except ValueError as error:
        raise ValueError(f"This model is not saved, as it could not be loaded: {error}") from None
    container.write(path, description, tensors)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing in the file is run; a bad one raises `ModelFileError`."""
    description, tensors = container.read(path)
    try:
        model = decode(description, tensors)
    except TooLargeError:
        raise
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(f"{os.fspath(path)!r} holds no valid model: {error}") from error
    if registry.name_of(model) not in registry.PUBLIC:
        raise ModelFileError(f"{os.fspath(path)!r} holds a {type(model).__name__}, not a model.")
    return model
