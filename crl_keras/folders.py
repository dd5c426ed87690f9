"""Writing to folders safely: one writer at a time, and whole files or none."""

from __future__ import annotations

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Iterator

from crl_keras.errors import InputError

PARTIAL_PREFIX = ".partial-"


def local(path: str | os.PathLike[str], role: str) -> pathlib.Path:
    """An absolute path, with `~` expanded. `role` names the path in messages."""
    if "://" in os.fspath(path):
        raise InputError(f"The {role} must be a local path; got {path}.")
    return pathlib.Path(path).expanduser().absolute()


def require_writable(folder: pathlib.Path, role: str) -> None:
    """Fails unless `folder` exists or can be made, and takes files. Leaves nothing behind."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        tempfile.NamedTemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to the {role} {folder}: {error.strerror} ({existing})."
        ) from error


@contextlib.contextmanager
def replacing(path: pathlib.Path) -> Iterator[pathlib.Path]:
    """Yields a scratch path, which becomes `path` only if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL_PREFIX) as folder:
        scratch = pathlib.Path(folder, path.name)
        yield scratch
        scratch.replace(path)


def write_text(path: pathlib.Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
