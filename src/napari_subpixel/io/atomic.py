"""A file appears whole or not at all, and replaces nothing unasked."""

import os
from collections.abc import Iterator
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


@contextmanager
def atomic(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` if the block succeeds."""
    path = Path(path).expanduser()
    check_free(path, overwrite)
    # A draft in a folder of its own keeps its name, and gets the usual permissions.
    with TemporaryDirectory(prefix=".subpixel-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        check_free(path, overwrite)
        draft.replace(path)
