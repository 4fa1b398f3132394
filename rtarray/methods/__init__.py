"""The methods. Each is a module that composes the parts, and is loaded when it is named."""

from importlib import import_module
from typing import TYPE_CHECKING

from rtarray.errors import InputError

if TYPE_CHECKING:
    from rtarray.methods.method import Method

METHODS = ("auto", "evidence", "subband")


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    return import_module(f"rtarray.methods.{name}").METHOD
