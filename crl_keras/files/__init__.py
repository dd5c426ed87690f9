"""Local and remote folders, written safely: one writer at a time, and whole files or none."""

from __future__ import annotations

import atexit
import contextlib
import os
import pathlib
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping

import filelock

from crl_keras.errors import InputError
from crl_keras.files import remote
from crl_keras.files.remote import RemotePath

Path = pathlib.Path | RemotePath

PARTIAL_PREFIX, LOCK = ".partial-", ".lock"
_SCRATCH_PREFIX, _OWNED = f"{PARTIAL_PREFIX}crl-keras-", "work"
# The files by which readers know a dataset and a SavedModel. They are uploaded last.
DATASET_MARK = "dataset_info.json"
_MARKS = (DATASET_MARK, "saved_model.pb")


def path(typed: str | os.PathLike[str] | RemotePath) -> Path:
    """An address such as `gs://bucket/runs`, or else an absolute path with `~` expanded."""
    text = str(typed) if isinstance(typed, RemotePath) else os.fspath(typed)
    scheme, separator, rest = text.partition("://")
    if separator:
        return RemotePath(f"{scheme}://{rest.rstrip('/')}")
    return pathlib.Path(text).expanduser().absolute()


def data_folder(data_dir: str) -> Path:
    """The folder that `--data_dir` names, or else TFDS's default."""
    return path(data_dir or os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets"))


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order; nothing if there is no such folder."""
    found: list[Path] = list(folder.iterdir()) if folder.is_dir() else []
    return sorted(found, key=str)


def has_dataset(folder: Path) -> bool:
    """Whether one was put there whole. A local one arrives in a single step."""
    return (folder / DATASET_MARK if isinstance(folder, RemotePath) else folder).exists()


def remove(target: Path) -> None:
    if not target.exists():
        return
    if isinstance(target, RemotePath):
        target.remove()
    elif target.is_dir():
        shutil.rmtree(target)
    else:
        target.unlink()


def remove_leftovers(folder: Path) -> None:
    """Deletes what killed writers left. The caller must hold the folder's lock."""
    for entry in entries(folder):
        if entry.name.startswith(PARTIAL_PREFIX):
            remove(entry)


@contextlib.contextmanager
def scratch(within: pathlib.Path | None = None) -> Iterator[pathlib.Path]:
    """An empty folder, by default in TMPDIR. If its command is killed, the next one deletes it."""
    within = within or pathlib.Path(tempfile.gettempdir())
    within.mkdir(parents=True, exist_ok=True)
    for mark in within.glob(f"{_SCRATCH_PREFIX}*/{_OWNED}"):
        # It may be in use, another user's, or just gone.
        with contextlib.suppress(OSError):
            with filelock.FileLock(mark.with_name(LOCK), blocking=False):
                pass
            shutil.rmtree(mark.parent)
    with tempfile.TemporaryDirectory(dir=within, prefix=_SCRATCH_PREFIX) as made:
        folder = pathlib.Path(made)
        with filelock.FileLock(folder / LOCK):
            (folder / _OWNED).mkdir()
            yield folder / _OWNED


@contextlib.contextmanager
def local_copy(source: Path) -> Iterator[pathlib.Path]:
    """For libraries that read local files only. A local path is used as it is."""
    if isinstance(source, pathlib.Path):
        yield source
        return
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    with scratch() as folder:
        remote.copy(source, folder / source.name)
        yield folder / source.name


def fetch(typed: str) -> pathlib.Path:
    """A command's input, as a `local_copy` that lasts as long as the process."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(local_copy(path(typed)))


def output(typed: str, role: str, is_ours: Callable[[pathlib.Path], bool] | None = None) -> Path:
    """Where a command may write. Only what `is_ours` knows as its earlier output is replaced."""
    target = path(typed)
    if target.exists():
        with local_copy(target) as found:
            empty = not entries(found) if found.is_dir() else not found.stat().st_size
            if not (empty or (is_ours and is_ours(found))):
                raise InputError(
                    f"{target} holds something that this command did not write, which would be "
                    f"lost. Choose another {role}."
                )
    require_writable(target.parent, f"{role}'s folder")
    return target


def require_writable(folder: Path, role: str) -> None:
    """Fails unless `folder` exists or can be made, and takes files. Leaves no file behind."""
    try:
        if isinstance(folder, RemotePath):
            probe = folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}"
            write_text(probe, "probe")
            remove(probe)
        else:
            existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
            tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write to the {role} {folder}: {cause}.") from error


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[pathlib.Path]:
    """Yields a local scratch path, which becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    beside = target.parent if isinstance(target, pathlib.Path) else None
    with scratch(beside) as folder:
        try:
            yield folder / target.name
            _place(folder / target.name, target)
        except OSError as error:
            # A failed write does not say where it went.
            if error.errno and not error.filename:
                error.filename = str(target)
            raise


def _place(made: pathlib.Path, target: Path) -> None:
    if isinstance(target, RemotePath):
        return upload(made, target)
    if made.is_file():
        # Otherwise a power cut can leave the new name on an empty file.
        with made.open("rb+") as file:
            os.fsync(file.fileno())
    elif target.is_dir():
        target.replace(made.with_name(f"{target.name}.old"))
    made.replace(target)


def upload(source: pathlib.Path, target: RemotePath) -> None:
    """Each file arrives whole, and a folder's mark only once all the rest has."""
    if source.is_file():
        partial = target.parent / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}"
        remote.copy(source, partial)
        return partial.replace(target)
    for mark in _MARKS:
        remove(target / mark)
    target.mkdir(parents=True, exist_ok=True)
    for entry in sorted(source.iterdir(), key=lambda entry: entry.name in _MARKS):
        upload(entry, target / entry.name)


def write_text(target: Path, text: str) -> None:
    write_texts({target: text})


def write_texts(texts: Mapping[Path, str]) -> None:
    """Replaces none of the files until all are written, so a full disk changes nothing."""
    with contextlib.ExitStack() as stack:
        for target, text in texts.items():
            with stack.enter_context(replacing(target)).open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())


@contextlib.contextmanager
def locked(folder: Path, busy: str | None = None) -> Iterator[Callable[[], None]]:
    """Keeps other writers out of a folder. Waits for them, or else fails with the message `busy`.

    An object store has no locks, and a dead writer looks like a live one. There the latest writer
    takes over, and the function that is yielded fails for any earlier one.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(folder, RemotePath):
        token = uuid.uuid4().hex
        write_text(folder / LOCK, token)

        def check() -> None:
            if (folder / LOCK).read_bytes() != token.encode():
                raise InputError(f"Another command has taken over {folder}, so this one stops.")

        yield check
        return
    lock = filelock.FileLock(folder / LOCK, blocking=busy is None)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(busy) from error
    try:
        yield lambda: None
    finally:
        lock.release()
