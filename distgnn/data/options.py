"""The `data` section of a job."""

from dataclasses import dataclass
from difflib import get_close_matches

from distgnn.data.known import NAMES
from distgnn.errors import JobError, require


@dataclass(frozen=True)
class DataOptions:
    name: str | None = None
    """A known set, downloaded once."""
    path: str | None = None
    """A folder in any supported format; wins over `name`."""
    split: int | tuple[float, float, float] | None = None
    """The index of one of the set's splits, or train, valid and test fractions."""
    split_seed: int = 0
    """Draws a split by fractions. It is apart from `train.seed`, since the cache depends on it."""
    valid_edges_at_test: bool = False
    """Link task: whether validation edges join the graph when test pairs are scored."""

    def paths(self) -> dict[str, str]:
        """The keys that name a file or a folder, with their values."""
        return {"path": self.path} if self.path else {}

    def __post_init__(self) -> None:
        if not self.path:
            _check_name(self.name)
        require(self.split_seed >= 0, "data.split_seed", self.split_seed, "0 or more")
        if self.split is not None:
            _check_split(self.split)


def _check_name(name: str | None) -> None:
    choices = f"Set data.name to one of {', '.join(NAMES)}, or data.path to a folder."
    if not name:
        raise JobError(f"The job names no data. {choices}")
    if name not in NAMES:
        nearest = get_close_matches(name.lower(), NAMES, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise JobError(f"data.name: {name!r} is not a known set.{hint} {choices}")


def _check_split(split: int | tuple[float, float, float]) -> None:
    if isinstance(split, int):
        if split < 0:
            raise JobError(f"data.split: {split} is negative. A set's splits count from 0.")
    elif len(split) != 3 or not all(fraction > 0 for fraction in split):
        raise JobError(
            f"data.split: {list(split)} must be three positive fractions, for train, valid and "
            "test, such as [0.6, 0.2, 0.2]."
        )
    elif sum(split) > 1 + 1e-9:
        raise JobError(
            f"data.split: {list(split)} adds up to {sum(split):.10g}. Give fractions that add up "
            "to at most 1, such as [0.6, 0.2, 0.2]."
        )
