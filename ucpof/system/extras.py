"""Imports what only some installations have."""

from importlib import import_module
from typing import Any

from ucpof.errors import SetupError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SetupError(
            f"This needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f'Install it with: pip install "ucpof[{extra}]"'
        ) from None
