"""Reads the labels and the split from a table of nodes, or from a collection's table of graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, UNLABELLED, UNUSED, VALID, Level
from distgnn.data.features import Column
from distgnn.data.labels import Labels, read_labels
from distgnn.data.leaks import refuse_copies
from distgnn.data.splits import hold_out_validation, time_split
from distgnn.data.tables.cells import as_text, is_list
from distgnn.data.tables.dates import read_dates
from distgnn.data.tables.rows import first, listed, quoted
from distgnn.data.tables.split_column import SplitColumns, find_splits, read_split
from distgnn.data.tables.table import Table
from distgnn.errors import DataError

_OR_AT_RANDOM = "For a random split, set data.split to fractions such as [0.6, 0.2, 0.2]."


@dataclass(frozen=True)
class Labelling:
    """The tables have node n, and graph g, in that row."""

    config: DataConfig
    notes: list[str]
    nodes: Table | None
    graphs: Table | None = None
    starts: NDArray[Any] | None = None
    """Of a collection: each graph's first node, and then the number of nodes."""

    def roles(self) -> dict[str, str]:
        """Name the node table's columns that are no features, with the reason."""
        config, nodes = self.config, self.nodes
        assert nodes is not None
        found = [name for table, split in self._splits if table is nodes for name in split.names]
        given = {config.split_column: "the split"} | dict.fromkeys(config.labels, "the label")
        for name, role in ((config.time, "the time"), (config.sample_weight, "the sample weight")):
            if name not in (config.feature_columns or ()):
                given[name] = role
        return dict.fromkeys(found, "the split") | {
            nodes.column(name, ""): role for name, role in given.items() if name and nodes.has(name)
        }

    @cached_property
    def level(self) -> Level:
        if self.starts is None:
            return "node"
        table, names = self._label_columns
        differ = table is self.nodes and any(self._first_mismatch(_codes(table, n)) for n in names)
        return "node" if differ else "graph"

    @cached_property
    def target(self) -> Labels:
        table, names = self._label_columns
        if self.starts is not None and table is self.nodes and self.level == "graph":
            self.notes.append("All nodes of a graph have one label, so it is taken as the graph's.")
            table = table.take(self.starts[:-1])
        return read_labels(table, names, self.config, self.notes)

    def fields(self) -> dict[str, Any]:
        """Return the fields of the `Dataset` that hold the labels and the split."""
        config, labels, fields = self.config, self.target.labels, self.target._asdict()
        if config.sample_weight:
            fields["sample_weights"] = self._sample_weights(config.sample_weight, labels)
        if self.starts is not None and self.level == "node":  # labelled if any of its nodes is
            labels = np.maximum.reduceat(labels, self.starts[:-1])
        fields["splits"] = np.empty((0, len(labels)), np.int8)
        if config.time:
            fields["splits"] = self.by_time(config.time, labels)[None]
        elif config.split_column:
            table = self._table_with(config.split_column)
            name = table.column(config.split_column, "data.split_column")
            found = (split for of, split in self._splits if of is table and name in split.names)
            if config.splits_by_column:
                codes = self._read(table, next(found, SplitColumns((name,))), labels)
                fields["splits"] = codes[None]
        elif self._splits:
            try:
                fields["splits"] = self._found_split(labels)[None]
            except DataError as error:  # which matters only to a job that makes no split of its own
                fields["split_error"] = f"{error} {_OR_AT_RANDOM}"
        return fields

    def _sample_weights(self, wanted: str, labels: NDArray[Any]) -> NDArray[Any]:
        """Read a weight for each label, from the table that holds the labels."""
        table = self._label_columns[0]
        name = table.column(wanted, "data.sample_weight")
        if len(table.rows) > len(labels):  # all nodes of a graph repeat its label
            assert self.starts is not None
            if row := self._first_mismatch(_codes(table, name)):
                raise DataError(
                    f"{table.rows.where(row, name)}: other nodes of this graph have another "
                    "weight. Whole graphs are labelled, so give all its nodes the same."
                )
            table = table.take(self.starts[:-1])
        weights = table.numbers.read(table.rows, name, ", or leave data.sample_weight out")
        if (row := first((labels != UNLABELLED) & ~(weights >= 0))) is not None:
            raise DataError(
                f"{table.rows.where(row, name)}: the sample weight is empty or negative. Give each "
                "row with a label a weight of 0 or more."
            )
        return np.where(labels == UNLABELLED, 0, weights).astype(np.float32)

    def refuse_copies(self, columns: Sequence[Column]) -> None:
        """Check the features' columns as they are written, where a copy may have empty cells."""
        if not self.config.labels:
            return
        nodes, target, config = self.nodes, self.target, self.config
        assert nodes is not None
        owners = np.arange(len(nodes.rows))
        if self.starts is not None and self.level == "graph":
            owners = np.searchsorted(self.starts, owners, side="right") - 1
        labelled = target.labels[owners] != UNLABELLED
        for column in columns:
            if not nodes.has(column["name"]):  # which encoding reports
                continue
            name, kind = nodes.column(column["name"], ""), column["kind"]
            if kind == "vector" or (kind == "number" and not column["flag"]):
                continue  # its encoding, which is checked later, hides nothing
            if kind == "number":
                values = nodes.numbers.read(nodes.rows, name, "")
            else:
                values = np.where((codes := _codes(nodes, name)) < 0, np.nan, codes)
            rows = labelled & ~np.isnan(values)
            filled, are_names = values[rows, None], "values" in column
            refuse_copies(nodes.where, [name], filled, target, owners[rows], config, are_names)

    @cached_property
    def _label_columns(self) -> tuple[Table, list[str]]:
        table = self._table_with(self.config.labels[0])
        return table, [table.column(name, "data.label") for name in self.config.labels]

    @cached_property
    def _splits(self) -> list[tuple[Table, SplitColumns]]:
        return [(t, split) for t in self._tables for split in find_splits(t, self.config)]

    @property
    def _tables(self) -> list[Table]:
        return [table for table in (self.graphs, self.nodes) if table]

    def _table_with(self, name: str) -> Table:
        """The first table that has this column, or else the one for the error to name."""
        return next((table for table in self._tables if table.has(name)), self._tables[0])

    def _found_split(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Read the split that no key names, unless it is unclear which one that is."""
        certain = [(table, split) for table, split in self._splits if split.certain]
        table, split = (certain or self._splits)[0]
        if not certain:
            raise DataError(
                f"{table.where}: {listed(split.names)} may be the split or a feature. Name it in "
                "data.features, or in data.split_column if it says train, valid or test."
            )
        codes = self._marked(table, split)
        if any((self._marked(*other) != codes).any() for other in certain[1:]):
            raise DataError(
                f"{table.where} has several splits that differ: "
                f"{listed([split.names[0] for _, split in certain])}. Set data.split_column to one."
            )
        codes = self._read(table, split, labels)
        self.notes.append(
            f"The split is that of {listed(split.names)}, unless data.split or data.folds is set."
        )
        return codes

    def _read(self, table: Table, split: SplitColumns, labels: NDArray[Any]) -> NDArray[Any]:
        marked = self._marked(table, split)
        codes = np.where(labels == UNLABELLED, UNUSED, marked).astype(np.int8)
        sizes = np.bincount(codes, minlength=len(SPLIT_NAMES))
        held_out = VALID not in marked and sizes[TRAIN] > 1
        for code in (TRAIN, TEST) if held_out else (TRAIN, VALID, TEST):
            if not sizes[code]:
                fix = ", or set data.split to fractions" * bool(self.config.split_column)
                raise DataError(
                    f"{table.where}, column {listed(split.names)}: no labelled row is marked "
                    f"{SPLIT_NAMES[code]}. Mark some{fix}."
                )
        if unlabelled := int((codes != marked).sum()):
            self.notes.append(
                f"{unlabelled:,} rows in the split have no label, and are only predicted."
            )
        if held_out:
            self.notes.append("No row is marked valid, so a fifth of the training rows validate.")
        return hold_out_validation(codes, labels) if held_out else codes

    def _marked(self, table: Table, split: SplitColumns) -> NDArray[Any]:
        """Read the codes of each node or, in a collection, of each graph."""
        codes = read_split(table, split)
        if self.starts is None or table is self.graphs:
            return codes
        if row := self._first_mismatch(codes):
            raise DataError(
                f"{table.rows.where(row, split.names[0])}: other nodes of this graph are in "
                "another part. Whole graphs are split, so give all nodes of a graph the same part."
            )
        return codes[self.starts[:-1]]

    def by_time(self, wanted: str, labels: NDArray[Any]) -> NDArray[Any]:
        """Split the rows that have these `labels` by the column `wanted`."""
        table = self._table_with(wanted)
        name, rows = table.column(wanted, "data.time"), table.rows
        if (times := read_dates(rows, name, self.config.day_first)) is None:
            times = table.numbers.read(rows, name, ", or set data.time to dates or numbers")
        each = times
        if self.starts is not None and table is self.nodes:  # a graph is as new as its last node
            each = np.fmax.reduceat(times, self.starts[:-1])

        def written(time: float) -> str:
            return quoted(str(rows.table[name][int((times == time).argmax())].as_py()))

        place = f"{table.where}, column {name!r}"
        return time_split(place, each, labels, self.config, written, self.notes)

    def _first_mismatch(self, values: NDArray[Any]) -> int | None:
        """The first node whose value differs from that of its graph's first node. Never 0."""
        assert self.starts is not None
        return first(values != np.repeat(values[self.starts[:-1]], np.diff(self.starts)))


def _codes(table: Table, name: str) -> NDArray[Any]:
    """Number a column's distinct values, with -1 for an empty cell."""
    column = table.rows.table[name]
    if is_list(column.type):
        return np.unique([repr(value) for value in column.to_pylist()], return_inverse=True)[1]
    return as_text(table.rows, name).dictionary_encode().indices.fill_null(-1).to_numpy()
