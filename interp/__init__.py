"""What each op means on numpy arrays, for xDSL's interpreter, and a faster way to run that."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lowerline.interp.plain import register_implementations

__all__ = ["register_implementations"]


def __getattr__(name: str) -> Any:
    """On first use, since a start from the compile cache needs `host` but must not load xDSL."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.plain"), name)
