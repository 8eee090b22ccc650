"""What every reader returns."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

# A node's place in a split; SPLIT_NAMES is indexed by these codes.
UNUSED, TRAIN, VALID, TEST = range(4)
SPLIT_NAMES = (None, "train", "valid", "test")
UNLABELLED = -1


@dataclass(frozen=True)
class Dataset:
    """One graph, checked, with nodes numbered from 0 as in its files."""

    nodes: int
    edges: NDArray[Any]
    """int32 [edges, 2], as listed: repeats, self-loops and both directions may occur."""
    features: NDArray[Any]
    """float32 [nodes, width], all finite."""
    labels: NDArray[Any]
    """int32 [nodes]: an index into `classes`, or UNLABELLED."""
    classes: list[int] | list[str]
    """The labels as the files spell them, in sorted order."""
    splits: NDArray[Any]
    """int8 [splits, nodes] of split codes. It has no rows if the set has no split of its own."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the results must know, such as that the set is a stand-in."""
