"""What an unfinished store remembers, so that the same run can go on with it and no other can."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zarr

from .atomic import check_free, replace_folder
from .calibration_file import read_values, write_values
from .reading import is_zarr

FOLDER = "unfinished"


class Checkpoint:
    """`identity` holds all that decides the result, by name."""

    def __init__(self, path: Path, identity: dict[str, str], overwrite: bool) -> None:
        self.path, self.identity, self.overwrite = path, identity, overwrite
        # A finished result stays where it is until the new one is whole.
        finished = path.exists() and not (path / FOLDER / "run.json").exists()
        if finished:
            self._check_replaceable(path, "exists already")
        self.draft = path.with_name(f"{path.name}.{FOLDER}") if finished else path
        self.begun = self._resumable()
        """Whether the draft is this run's."""

    def begin(self) -> None:
        """Put a new, empty store in the draft's place, unless it is this run's already."""
        if self.begun or self._resumable():  # asked again, since calibrating took a while
            return
        with TemporaryDirectory(prefix=".subpixel-", dir=self.path.parent) as folder:
            new = Path(folder, "new")
            zarr.create_group(new, zarr_format=3, attributes={"subpixel": {}})
            (new / FOLDER).mkdir()
            (new / FOLDER / "run.json").write_text(json.dumps(self.identity), encoding="utf-8")
            replace_folder(new, self.draft)
        self.begun = True

    def save(self, kind: str, key: tuple[int, ...], values: Any) -> None:
        write_values(self._entry(kind, key), values, overwrite=True)

    def saved(self, kind: str, key: tuple[int, ...]) -> Any:
        entry = self._entry(kind, key)
        return read_values(entry) if self.begun and entry.exists() else None

    def finish(self) -> None:
        if self.draft != self.path:
            replace_folder(self.draft, self.path)
        (self.path / FOLDER / "run.json").unlink()  # first, so that no half of a checkpoint is ever trusted
        shutil.rmtree(self.path / FOLDER)

    def _resumable(self) -> bool:
        """Whether the draft holds a part of this run. Raises if it holds anything else that must stay."""
        problem, record = "exists already", self.draft / FOLDER / "run.json"
        if record.exists():
            earlier = json.loads(record.read_text(encoding="utf-8"))
            changed = [name for name in self.identity if earlier.get(name) != self.identity[name]]
            if not changed:
                return True
            problem = f"holds an unfinished run that differs in: {', '.join(changed)}"
        self._check_replaceable(self.draft, problem)
        return False

    def _check_replaceable(self, path: Path, problem: str) -> None:
        if not is_zarr(path):
            check_free(path, self.overwrite)
        elif not self.overwrite:
            raise FileExistsError(f"{path} {problem}. Choose another name, or ask to overwrite it.")

    def _entry(self, kind: str, key: tuple[int, ...]) -> Path:
        return self.draft / FOLDER / f"{'_'.join(map(str, (kind, *key)))}.npz"
