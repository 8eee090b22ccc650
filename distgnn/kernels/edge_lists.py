"""The edges into some nodes, for kernels that compute on each edge."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.backend import threads
from distgnn.kernels.cpu import csr
from distgnn.kernels.gpu.spmm import Pattern
from distgnn.kernels.mapped import upload


@dataclass(frozen=True)
class EdgeLists:
    """Edges in the order of their targets. Target i is also source i; further sources follow."""

    indptr: Array
    sources: Array
    columns: int
    """How many rows the sources have."""
    _ends: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)
    _patterns: dict[torch.device, tuple[Pattern, Pattern, Tensor]] = field(
        default_factory=dict, repr=False
    )
    _shares: dict[int, Array] = field(default_factory=dict, repr=False)

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def targets(self) -> Array:
        return np.repeat(np.arange(self.rows), np.diff(self.indptr))

    @cached_property
    def with_loops(self) -> "EdgeLists":
        sources = np.insert(self.sources, self.indptr[1:], np.arange(self.rows))
        return EdgeLists(self.indptr + np.arange(self.rows + 1), sources, self.columns)

    def ends(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Each edge's source and target."""
        if device not in self._ends:
            sources = self.sources.astype(np.int64)
            self._ends[device] = upload(sources, device), upload(self.targets, device)
        return self._ends[device]

    def patterns(self, device: torch.device) -> tuple[Pattern, Pattern, Tensor]:
        """The edges as a sparse matrix, as its transpose, and their order in the transpose."""
        if device not in self._patterns:
            numbers = np.arange(
                len(self.sources), dtype=np.int32 if len(self.sources) < 2**31 else np.int64
            )
            indptr, targets, order = csr.transpose(self.indptr, self.sources, numbers, self.columns)
            both = Pattern(self.indptr, self.sources, device), Pattern(indptr, targets, device)
            self._patterns[device] = *both, upload(order, device)
        return self._patterns[device]

    def check(self, sources: Tensor) -> None:
        # The loops work on raw pointers, so a wrong shape must not reach them.
        if len(sources) != self.columns:
            raise ValueError(f"{len(sources)} rows for {self.columns} sources")

    @property
    def shares(self) -> Array:
        """For each thread: its first and last target, the same of its sources, and a shift.

        Threads must not add to one row at once. So each has a window of its own for the sums of
        its sources, in which a source's row lies at its number plus the shift.
        """
        if (count := threads()) not in self._shares:
            work = self.indptr + 2 * np.arange(self.rows + 1)
            cuts = np.searchsorted(work, np.arange(count + 1) * work[-1] // count)
            shares, taken = [(0, cuts[1], 0, self.columns, 0)], self.columns
            for first, last in pairwise(cuts[1:]):
                sources = self.sources[self.indptr[first] : self.indptr[last]]
                low, high = (int(sources.min()), int(sources.max()) + 1) if len(sources) else (0, 0)
                shares.append((first, last, low, high, taken - low))
                taken += high - low
            self._shares[count] = np.array(shares, np.int64)
        return self._shares[count]

    def windows(self, like: Tensor) -> Tensor:
        """Zeros for all threads' sums."""
        *_, high, shift = self.shares[-1]
        return buffers.empty((int(high + shift), like.shape[1]), like).zero_()

    def joined(self, windows: Tensor) -> Tensor:
        """Each source's sum over the threads."""
        for _, _, low, high, shift in self.shares[1:].tolist():
            windows[low:high] += windows[low + shift : high + shift]
        return windows[: self.columns]
