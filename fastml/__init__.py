"""The fastest way to train small models on a CPU.

Names load on first use, so that a program pays only for the imports that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = {
    "DivergenceError": "errors",
    "LinearClassifier": "estimators.linear",
    "LinearRegressor": "estimators.linear",
    "MLPClassifier": "estimators.mlp",
    "MLPRegressor": "estimators.mlp",
    "ModelFileError": "errors",
    "Network": "network",
    "TooLargeError": "errors",
    "Perceptron": "estimators.perceptron",
    "Pocket": "estimators.perceptron",
    "Surface": "surfaces",
    "error_surface": "surfaces",
    "loss_landscape": "estimators.landscape",
    "Forecaster": "estimators.forecaster",
    "load": "saving",
    "save": "saving",
    "to_onnx": "export",
    "StructuredPerceptron": "estimators.structured",
    "MatrixFactorization": "estimators.factorization",
    "KMeans": "estimators.kmeans",
    "Autoencoder": "estimators.autoencoder",
    "select_queries": "estimators.active",
    "PolicyGradient": "estimators.policy",
}
__all__ = sorted(_MODULES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("plots", "reference"):
            return importlib.import_module(f"fastml.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'fastml' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fastml.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "plots", "reference", "__version__"]
