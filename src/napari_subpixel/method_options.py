"""The papers' methods with their own settings. `method="chantas"` means `method=Chantas()`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sar:
    """The stationary baseline."""


@dataclass(frozen=True)
class Chantas:
    """Chantas, Galatsanos and Woods (2006)."""


@dataclass(frozen=True)
class Tang:
    """Tang's joint registration and reconstruction."""


PaperMethod = Sar | Chantas | Tang
PAPER_METHODS: dict[str, type[PaperMethod]] = {"sar": Sar, "chantas": Chantas, "tang": Tang}
