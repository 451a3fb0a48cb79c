"""The plain NumPy twin of every compiled loop, written to be read. Tests hold the two together.

To learn backpropagation, read `activations`, `losses` and `network`; then `optimisers` and
`training`. Nothing here checks its input. Each module loads on first use.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

if not TYPE_CHECKING:

    def __dir__() -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__)]

    def __getattr__(name: str) -> Any:
        if name not in __dir__():
            raise AttributeError(f"module 'fastml.reference' has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.{name}")
