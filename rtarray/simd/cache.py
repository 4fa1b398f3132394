"""Kernels, and the cache that keeps their machine code.

Numba stamps a cached kernel with its own file, though helpers and constants from other files are
compiled into it. Here a digest of the whole package's source is part of every cache file's name.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime.nrt import rtsys

PACKAGE = Path(__file__).parent.parent

# For the pieces of kernels: compiled into their callers, so not cached apart.
helper: Callable[..., Any] = numba.njit(error_model="numpy", forceinline=True, _nrt=False)  # type: ignore


@cache
def source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _remove_stale(folder: str) -> None:
    """Numba gives each of the package's folders a cache folder of its own."""
    for path in Path(folder).glob("*.nb[ic]"):
        if not path.name.startswith(source_digest()):
            path.unlink(missing_ok=True)


class _Entries(CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{source_digest()}-{super().get_filename_base(fullname, abiflags)}"  # type: ignore[no-untyped-call]

    def reduce(self, cres: Any) -> Any:
        """Leave out the globals of Numba's own functions. Kernels never look at them, and loading
        them imports 10 to 20 MB of the compiler.
        """
        *parts, environments = super().reduce(cres)  # type: ignore[no-untyped-call]
        needed = (
            e for e in environments if e.consts or not e.globals["__name__"].startswith("numba.")
        )
        return *parts, tuple(needed)


class _Cache(FunctionCache):
    """A file that a power cut left empty, or a full disk, costs a compilation and no more."""

    _impl_class = _Entries

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first load its whole compiler, which takes a second and 60 MB.
        rtsys.initialize(target_context)  # type: ignore[no-untyped-call]
        load = self._load_overload
        try:
            return load(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            _remove_stale(self.cache_path)
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # nowhere is writable
        compiled._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return compiled


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return _cached(numba.njit(nogil=True, error_model="numpy")(function), function)  # type: ignore[no-any-return]


def c_function(function: Callable[..., Any], result: Any, *arguments: Any) -> Any:
    """For a C library to call, at its `address`."""
    options = {"error_model": "numpy"}
    compiled = _cached(CFunc(function, (arguments, result), {}, options), function)  # type: ignore[no-untyped-call]
    compiled.compile()
    return compiled
