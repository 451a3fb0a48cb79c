"""The file: a safetensors container with a version and a checksum, replaced in one step."""

import hashlib
import json
import os
import secrets
import stat
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fastml import __version__, checks
from fastml.checks import Array
from fastml.errors import ModelFileError

FORMAT = 1
_DESCRIPTION = "description"  # a tensor, as the header's size is limited
_DTYPES = {"BOOL", "F16", "F32", "F64", *(f"{s}{bits}" for s in "IU" for bits in (8, 16, 32, 64))}

Tensors = dict[str, Array]


def _checksum(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: str | os.PathLike[str], description: Any, tensors: Tensors) -> None:
    text = json.dumps(description, allow_nan=False, separators=(",", ":"))
    tensors = {_DESCRIPTION: np.frombuffer(text.encode(), np.uint8), **tensors}
    stamp = {"format": FORMAT, "written_by": __version__, "sha256": _checksum(tensors)}
    # One entry: safetensors writes several in a random order.
    content = safetensors.numpy.save(tensors, {"fastml": json.dumps(stamp)})
    try:
        _replace(Path(os.path.realpath(path)), content)
    except OSError as error:  # name the user's file, not the temporary one
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _replace(target: Path, content: bytes) -> None:
    """The new file has the permissions of the old one from its first byte on."""
    if target.exists() and not target.is_file():
        raise ValueError(f"{str(target)!r} is a folder or a device; path must name a file.")
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    temporary = target.with_name(f".fastml-{secrets.token_hex(8)}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with open(os.open(temporary, flags, 0o666 if mode is None else mode), "wb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)  # whatever the umask took away
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> tuple[Any, Tensors]:
    name = os.fspath(path)
    if not stat.S_ISREG(os.stat(name).st_mode):
        raise ModelFileError(f"{name!r} is a folder or a device; path must name a file.")
    checks.memory(3 * os.path.getsize(name), f"Loading {name!r}")
    try:
        with safetensors.safe_open(name, "numpy") as file:
            checksum = _stamped_checksum(name, file.metadata() or {})
            keys = file.keys()
            if any(file.get_slice(key).get_dtype() not in _DTYPES for key in keys):
                raise ModelFileError(f"{name!r} is damaged: it holds an array of an unknown type.")
            tensors = {key: file.get_tensor(key) for key in keys}
    except safetensors.SafetensorError as error:
        raise ModelFileError(
            f"{name!r} is cut short, damaged, or not a file of fastml.save ({error})."
        ) from None
    if _checksum(tensors) != checksum or _DESCRIPTION not in tensors:
        raise ModelFileError(f"{name!r} is damaged or altered: its checksum does not match.")
    return _parsed(name, tensors.pop(_DESCRIPTION).tobytes()), tensors


def _stamped_checksum(name: str, metadata: dict[str, str]) -> object:
    if "fastml" not in metadata:
        raise ModelFileError(f"{name!r} is a safetensors file, but not a file of fastml.save.")
    match _parsed(name, metadata["fastml"]):
        case {"format": int(version), "written_by": writer} if version > FORMAT:
            raise ModelFileError(
                f"{name!r} was saved by a newer fastml ({writer!r}, format {version}); "
                f"this is {__version__}, which reads formats up to {FORMAT}. Upgrade fastml."
            )
        case {"format": int(version), "sha256": checksum} if version > 0:
            return checksum
    raise ModelFileError(f"{name!r} is damaged: it states no format or no checksum.")


def _parsed(name: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{name!r} is damaged: its JSON cannot be read ({error}).") from None
