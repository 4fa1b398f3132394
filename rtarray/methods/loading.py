"""Model files, read and made ready."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from rtarray.acoustic.model import Model
from rtarray.decoding.recogniser import Recogniser
from rtarray.errors import InputError
from rtarray.methods import method_named


def shipped_model(method: str) -> Path:
    return Path(str(files("rtarray") / "models" / f"{method}.npz"))


def load_recogniser(method: str = "auto", model: Path | None = None) -> Recogniser:
    """The method's shipped model, which is read once, or the one in the file `model`."""
    method_named(method)
    return _read(method, model) if model else _shipped(method)


@cache
def _shipped(method: str) -> Recogniser:
    return _read(method, shipped_model(method))


def _read(method: str, path: Path) -> Recogniser:
    try:
        with open(path, "rb") as file:
            loaded = Model.read(file)
        if loaded.method != method:
            raise InputError(f"{path} is not a model for {method}; give --method {loaded.method}")
        return method_named(method).recogniser(loaded)
    except OSError as error:
        raise InputError(
            f"cannot read the model {path}: {error.strerror}; check the path"
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot use {path}: {cause}; give a file from `rtarray train`") from None
