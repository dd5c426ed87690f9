"""Writing to folders safely: one writer at a time, and whole files or none."""

from __future__ import annotations

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterator

from crl_keras.errors import InputError

PARTIAL_PREFIX = ".partial-"


def local(path: str | os.PathLike[str], role: str) -> pathlib.Path:
    """An absolute path, with `~` expanded. `role` names the path in messages."""
    if "://" in os.fspath(path):
        raise InputError(f"The {role} must be a local path; got {path}.")
    return pathlib.Path(path).expanduser().absolute()


def data_folder(data_dir: str) -> pathlib.Path:
    """The folder that `--data_dir` names, or else TFDS's default."""
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    return local(data_dir or default, "data folder")


def output(
    path: str, role: str, is_ours: Callable[[pathlib.Path], bool] | None = None
) -> pathlib.Path:
    """Where a command may write. Only what `is_ours` knows as its earlier output is replaced."""
    target = local(path, role)
    if target.exists():
        empty = not any(target.iterdir()) if target.is_dir() else not target.stat().st_size
        if not (empty or (is_ours and is_ours(target))):
            raise InputError(f"{target} exists, and would be lost. Choose another {role}.")
    require_writable(target.parent, f"{role}'s folder")
    return target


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
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL_PREFIX) as folder:
        scratch = pathlib.Path(folder, path.name)
        yield scratch
        if scratch.is_dir() and path.is_dir():
            path.replace(scratch.with_name(f"{path.name}.old"))
        scratch.replace(path)


def write_text(path: pathlib.Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
