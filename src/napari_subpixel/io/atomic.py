"""A file appears whole or not at all. It replaces nothing unasked, and an input never."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .reading import PathLike


def check_free(path: Path, overwrite: bool) -> None:
    """Raise what writing would, so that a caller can ask before a long run."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}. Create it, or choose another.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"The folder {path.parent} is read-only. Choose another.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Choose another name.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists already. Choose another name, or ask to overwrite it.")


def check_not_input(path: PathLike, inputs: Iterable[Path]) -> None:
    """Refuse to replace a file or folder that a run reads, a part of one, or a store that holds one.

    Files are compared by identity, so no link and no other spelling of a name gets round this.
    """
    path = Path(path).expanduser().resolve()
    if not path.exists():
        return
    for source in (source.expanduser().resolve() for source in inputs):
        if source.exists() and (_lies_in(path, source) or _lies_in(source, path)):
            what = "" if _lies_in(source, path) else "a part of "
            raise ValueError(f"Writing {path} would replace {what}the input {source}. Choose another name.")


def _lies_in(inner: Path, outer: Path) -> bool:
    return any(map(outer.samefile, (inner, *inner.parents) if outer.is_dir() else (inner,)))


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Say which file the system's errors are about: a failed write names none, or only a draft."""
    try:
        yield
    except OSError as error:
        if error.strerror is None:  # one of ours
            raise
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Make room on that disk, or choose another place" if full else "Choose another name or place"
        raise type(error)(f"Cannot write {path}: {error.strerror.lower()}. {remedy}.") from error


@contextmanager
def atomic(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` if the block succeeds."""
    path = Path(path).expanduser()
    check_free(path, overwrite)
    # A draft in a folder of its own keeps its name, and gets the usual permissions.
    with naming_failures(path), TemporaryDirectory(prefix=".subpixel-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        check_free(path, overwrite)
        draft.replace(path)


def replace_folder(new: Path, path: Path) -> None:
    """Rename `new` to `path`. Whatever was there is deleted only once that has succeeded."""
    with TemporaryDirectory(prefix=".subpixel-", dir=path.parent) as folder:
        old = path.rename(Path(folder, "old")) if path.exists() else None
        try:
            new.rename(path)
        except BaseException:
            if old is not None and not path.exists():
                old.rename(path)
            raise
