"""What an unfinished store remembers, so that the same run can go on with it and no other can."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import zarr

from ..series.values import Homes, Index
from .atomic import atomic, check_free
from .calibration_file import read_values, write_values
from .reading import is_zarr


@dataclass(frozen=True)
class Journal:
    store: Path
    run: dict[str, str]
    """All that decides the result, by name."""

    @property
    def _folder(self) -> Path:
        return self.store / "unfinished"

    def resumable(self, overwrite: bool) -> bool:
        """Whether the store holds a part of this run. Raises if it holds anything else that must stay."""
        if not is_zarr(self.store):
            check_free(self.store, overwrite)
            return False
        problem = "exists already"
        if (self._folder / "run.json").exists():
            earlier = json.loads((self._folder / "run.json").read_text(encoding="utf-8"))
            changed = [name for name in self.run if earlier.get(name) != self.run[name]]
            if not changed:
                return True
            problem = f"holds an unfinished run that differs in: {', '.join(changed)}"
        if not overwrite:
            raise FileExistsError(f"{self.store} {problem}. Choose another name, or ask to overwrite it.")
        return False

    def begin(self, calibrations: dict[Index, Homes]) -> None:
        """Put a new store, which holds only the calibrations, in place of whatever is there."""
        distinct = list(dict.fromkeys(home for homes in calibrations.values() for home in homes.values()))
        number_of = {home: number for number, home in enumerate(distinct)}
        numbers = {
            index: {frame: number_of[home] for frame, home in homes.items()}
            for index, homes in calibrations.items()
        }
        with TemporaryDirectory(prefix=".subpixel-", dir=self.store.parent) as folder:
            draft = Journal(Path(folder, "new"), self.run)
            zarr.create_group(draft.store, zarr_format=3, attributes={"subpixel": {}})
            draft._folder.mkdir()
            write_values(draft._folder / "calibrations.npz", (distinct, numbers))
            (draft._folder / "run.json").write_text(json.dumps(self.run), encoding="utf-8")
            if self.store.exists():
                self.store.rename(Path(folder, "old"))
            draft.store.rename(self.store)

    def calibrations(self) -> dict[Index, Homes]:
        distinct, numbers = read_values(self._folder / "calibrations.npz")
        return {
            index: {frame: distinct[number] for frame, number in homes.items()}
            for index, homes in numbers.items()
        }

    def notes(self, block: Index) -> list[str] | None:
        """The notes on a finished block, and None for any other."""
        path = self._entry(block)
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    def record(self, block: Index, notes: list[str]) -> None:
        with atomic(self._entry(block), overwrite=True) as draft:
            draft.write_text(json.dumps(notes), encoding="utf-8")

    def close(self) -> None:
        (self._folder / "run.json").unlink()  # first, so that no half of a journal is ever trusted
        shutil.rmtree(self._folder)

    def _entry(self, block: Index) -> Path:
        return self._folder / f"block_{'_'.join(map(str, block))}.json"
