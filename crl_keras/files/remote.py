"""Files on any of TensorFlow's file systems, such as `gs://`, with the methods of `pathlib`.

`etils.epath` 1.15 knows a fixed list of schemes, and raises a KeyError on TensorFlow's others. One
is `ram://`, the only one on which remote runs can be tested without a network.
"""

from __future__ import annotations

import dataclasses
import functools
import pathlib
import posixpath
from collections.abc import Callable, Iterator
from typing import Any

from crl_keras import runtime

_tensorflow = functools.cache(runtime.tensorflow)


def _call(operation: Callable[[Any], Any]) -> Any:
    """Runs a function of `tf.io.gfile`, which fails as `pathlib` would."""
    tf = _tensorflow()
    try:
        return operation(tf.io.gfile)
    except tf.errors.OpError as error:
        kind = FileNotFoundError if isinstance(error, tf.errors.NotFoundError) else OSError
        raise kind(error.message.splitlines()[0]) from error


@dataclasses.dataclass(frozen=True)
class RemotePath:
    """It has no `__fspath__`, so that code which needs a local file cannot take it for one."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> RemotePath:
        return RemotePath(posixpath.join(self.url, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.url)[1]

    @property
    def parent(self) -> RemotePath:
        scheme, _, rest = self.url.partition("://")
        return RemotePath(f"{scheme}://{posixpath.dirname(rest)}")

    def resolve(self) -> RemotePath:
        return self

    def exists(self) -> bool:
        return _call(lambda gfile: gfile.exists(self.url))

    def is_dir(self) -> bool:
        return _call(lambda gfile: gfile.isdir(self.url))

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def iterdir(self) -> Iterator[RemotePath]:
        return (self / name.rstrip("/") for name in _call(lambda gfile: gfile.listdir(self.url)))

    def read_bytes(self) -> bytes:
        return _call(lambda gfile: gfile.GFile(self.url, "rb").read())

    def mkdir(self, parents: bool, exist_ok: bool) -> None:
        _call(lambda gfile: gfile.makedirs(self.url))

    def replace(self, target: Any) -> None:
        """Renames a file. An object store has no folders to rename."""
        _call(lambda gfile: gfile.rename(self.url, str(target), overwrite=True))

    def remove(self) -> None:
        """Deletes a file, or a folder with all that it holds."""
        if not self.is_dir():
            return _call(lambda gfile: gfile.remove(self.url))
        # `ram://` would keep the contents of inner folders.
        for entry in self.iterdir():
            entry.remove()
        if self.exists():
            _call(lambda gfile: gfile.rmtree(self.url))


def copy(source: pathlib.Path | RemotePath, target: pathlib.Path | RemotePath) -> None:
    """Copies a file or a folder."""
    if not source.is_dir():
        return _call(lambda gfile: gfile.copy(str(source), str(target), overwrite=True))
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        copy(entry, target / entry.name)
