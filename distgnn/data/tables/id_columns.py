"""Finds the columns that hold node ids: the two ends of an edge, and the id of a node."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from distgnn.data.config import DataConfig
from distgnn.data.tables.cells import as_text
from distgnn.data.tables.dates import DATE
from distgnn.data.tables.rows import Rows, column_key, find_column, is_unnamed, listed, name_key
from distgnn.errors import DataError

# What the names of a source and its target differ in, the surest first.
_SURE_OPPOSITES = [
    *(("source", "target"), ("src", "dst"), ("from", "to"), ("start", "end"), ("src", "dest")),
    *(("source", "destination"), ("source", "dest"), ("src", "tgt"), ("src", "trg")),
]
_OPPOSITES = [
    *_SURE_OPPOSITES,
    *(("head", "tail"), ("subject", "object"), ("origin", "destination"), ("origin", "dest")),
    *(("orig", "dest"), ("sender", "receiver"), ("sender", "recipient"), ("citing", "cited")),
    *(("follower", "followee"), ("follower", "followed"), ("caller", "callee")),
    *(("parent", "child"), ("left", "right")),
]
_NUMBERINGS = [("1", "2"), ("0", "1"), ("a", "b"), ("u", "v"), ("i", "j"), ("x", "y")]
_NODE = r"(node|vertex|entity)?(id|idx|index|key)?"
_MEASURE = re.compile(
    r"(?!.*(account|candidate|design|callsign|[gh]enotype)s?$)"
    r".*(weight|score|rating|count|amount|value|distance|length|duration|cost|price|sign|year|date"
    r"|time|timestamp|type|label|kind|relation|relationship|predicate|interaction)s?|ts|rel|w"
    r"|.*(relation|rel|type)id"
)
_EDGE_ID = re.compile(r"(edge|link|e|row|transaction|tx)?(id|idx|index|key|no|nr|number)|edge|row")
_SUPERIOR = re.compile(r"(parent|manager|supervisor|boss|reportsto|(in)?replyto|referr).*")
_ROW_NUMBER = re.compile(r"(row)?(index|idx|no|nr|number|num)?|rank|unnamed\d+|level0")
_KINDS_OF_NODE = re.compile(
    r"(user|item|movie|product|customer|author|paper|person|friend|actor|page|drug|gene|protein"
    r"|disease|account|member|group|buyer|seller|employee|manager|book|artist|song|tag|node"
    r"|row|col|who|whom)(id|name)?"
)
_INTEGER, _FRACTION = r"^-?\d{1,30}(\.0+|\.\d+e\+\d\d)?$", r"^-?\d*[.,]\d*[1-9]\d*(e-\d+)?$"


def find_ends(
    where: object,
    names: Sequence[str],
    config: DataConfig,
    sample: Callable[[], Rows | None],
    ids: pa.Array | None = None,
) -> list[str]:
    """The source and the target among `names`: as the job says, by name, or by their values.

    `sample` gives the first rows, and `ids` are those of the node table.
    """
    given = [
        name and find_column(where, names, name, key)
        for name, key in ((config.source, "data.source"), (config.target, "data.target"))
    ]
    free = [name for name in names if name not in given]
    if len(free) < given.count(None) or (given[0] and given[0] == given[1]):
        raise DataError(
            f"{where} needs separate columns for an edge's two ends, and has {listed(names)}. "
            "Separate them by commas, semicolons or tabs, and check data.source and data.target."
        )
    named = [pair for pair in _named_pairs(names) if set(filter(None, given)) <= {*pair.names}]
    if config.version == 1:  # which knew few names, and else took the first columns
        usual = [pair.names for pair in named if pair.was_known and not any(given)]
        return usual[0] if usual else [name or free.pop(0) for name in given]
    rows = sample() if len(free) > given.count(None) > 0 else None
    if rows and not any(given):
        named = [pair for pair in named if not _describes_the_edge(pair, names, rows)]
    if named and named[0].rank[0] == 0 and not any(p.rank == named[0].rank for p in named[1:]):
        found = named[0].names
    elif rows:
        found = _by_values(where, [*filter(None, given), *free], named, rows, ids, any(given))
    else:
        found = named[0].names if named else free
    rest = [name for name in found if name not in given]
    return [name or rest.pop(0) for name in given]


def say_ends(cells: Sequence[str]) -> bool:
    """Whether these cells are surely a header, such as source_id and target_id."""
    return any(pair.rank < (0, len(_SURE_OPPOSITES)) for pair in _named_pairs(cells))


def are_opposites(names: Sequence[str]) -> bool:
    """Whether these differ as from_user and to_user do."""
    return bool(_named_pairs(names))


def are_usual_ends(cells: Sequence[str]) -> bool:
    """Whether these cells are likelier names, such as user and item, than ids."""
    usual = [c for c in map(_key, cells) if _KINDS_OF_NODE.fullmatch(c) or _is_measure(c)]
    suffixed = [cell for cell in cells if re.search(r"(?i:[\W_](id|name))$|[a-z]I[dD]$", cell)]
    return (
        len({*usual, *map(_key, suffixed)}) > 1 or bool(_named_pairs(cells)) or cells[0] == cells[1]
    )


def is_id_name(name: str) -> bool:
    return _key(name) in ("id", "nodeid", "node", "vertexid", "vertex")


def is_row_number(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(_key(name)))


def find_id(
    where: str, rows: Rows, names: list[str], usual: list[str], edges: Sequence[Sequence[str]]
) -> str:
    """The first `usual` column that has the edges' ids, or else the only one of `names`."""

    def share(name: str) -> float:
        """Of the cells in the edges' two likeliest columns, the share that this column has."""
        if pa.types.is_nested(rows.table[name].type):
            return 0
        column = _without_point(as_text(rows, name))
        cells = [_without_point(pa.array(cells[1:] or cells, column.type)) for cells in edges]
        found = column.filter(pc.is_in(column, pa.concat_arrays([column[:0], *cells])))
        shares = sorted(pc.is_in(some, found).true_count / len(some) for some in cells)
        return shares[-2] if len(shares) > 1 else 0

    if name := next((name for name in usual if share(name) > 0.5), None):
        return name
    distinct = (name for name in names if _is_distinct(rows.table[name]))
    fitting = [name for name in distinct if share(name) > 0.95]
    if any(not as_text(rows, name).equals(as_text(rows, fitting[0])) for name in fitting[1:]):
        raise DataError(
            f"{where}: the edges' ids are in each of "
            f"{listed(fitting)}. Set data.id to the column that they refer to."
        )
    return [*fitting[-1:], *usual, names[0]][0]


def _is_measure(key: str) -> bool:
    return bool(_MEASURE.fullmatch(key))


def _is_distinct(column: Any) -> bool:
    if pa.types.is_nested(column.type) or column.null_count:
        return False
    return all(len(part.unique()) == len(part) for part in (column[:1000], column))


def _without_point(text: pa.Array) -> pa.Array:
    if not pc.any(pc.ends_with(text, ".0")).as_py():
        return text
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")


def _key(name: str) -> str:
    """A name's letters and digits. Of Neo4j's `person:START_ID(Person)`, only the role's."""
    role = re.fullmatch(r".*:((?:START_|END_)?ID)(\(.*\))?", name)
    return re.sub(r"\W", "", column_key(role[1] if role else name))


@dataclass(frozen=True)
class _Pair:
    names: list[str]
    rank: tuple[int, int]
    """Whether the names say "node" (0), say "id" (1) or neither (2), and how sure the words are."""

    @property
    def was_known(self) -> bool:
        """Whether the first release went by these names."""
        return tuple(map(name_key, self.names)) in (*_OPPOSITES[:3], ("srcid", "dstid"))


def _named_pairs(names: Sequence[str]) -> list[_Pair]:
    """The pairs of names that differ as a source and a target do, the likeliest first."""
    by_key, pairs = {_key(name): name for name in reversed(names) if not is_unnamed(name)}, []
    for key, name in by_key.items():
        for order, (one, other) in enumerate([*_OPPOSITES, *_NUMBERINGS, ("", "1")]):
            numbered = order >= len(_OPPOSITES)
            before, word, after = key.rpartition(one) if one else (key, "", "")
            partner, rest = by_key.get(before + other + after), before + after
            if word != one or not partner or (not one and f"{before}2" in by_key):
                continue
            if _is_measure(rest) or (numbered and f"{before}{_next(other)}{after}" in by_key):
                continue
            if one in ("x", "0", "1", "a") and not rest:  # coordinates, or mere positions
                continue
            says_node = re.fullmatch(_NODE, rest) and (rest or one != "start")
            pairs.append(
                _Pair([name, partner], (0 if says_node else 2 - rest.endswith("id"), order))
            )
    return sorted(pairs, key=lambda pair: pair.rank)


def _next(numbering: str) -> str:
    """What would follow in a series, such as a1, a2, a3, which is no pair."""
    return {"1": "2", "2": "3", "b": "c", "y": "z"}.get(numbering, "?")


@dataclass(frozen=True)
class _Column:
    """What the first rows say about a column."""

    name: str
    values: pa.Array
    """The distinct ones."""
    rows: int
    gaps: int

    @classmethod
    def of(cls, rows: Rows, name: str) -> "_Column":
        if pa.types.is_nested(rows.table[name].type):
            return cls(name, pa.array([], pa.large_string()), len(rows), len(rows))
        text = as_text(rows, name)
        return cls(name, _without_point(text.drop_null().unique()), len(text), text.null_count)

    def share(self, pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(self.values, pattern)).as_py() or 0

    def shared(self, others: pa.Array) -> int:
        return pc.is_in(self.values, others).true_count

    def jaccard(self, other: "_Column") -> float:
        both = self.shared(other.values)
        return both / max(1, len(self.values) + len(other.values) - both)

    @property
    def is_distinct(self) -> bool:
        return len(self.values) == self.rows

    @property
    def numbers_the_edges(self) -> bool:
        return bool(_EDGE_ID.fullmatch(_key(self.name))) and self.is_distinct

    @property
    def are_times(self) -> bool:
        """Whether these are dates, years or Unix times."""
        low, high = self.range or (0, 0)
        return self.share(DATE) > 0.5 or 1800 < low <= high < 2100 or 1e8 < low <= high < 20 * low

    @property
    def range(self) -> tuple[float, float] | None:
        """None unless these are whole numbers."""
        if self.share(_INTEGER) < 1:
            return None
        ends = pc.min_max(self.values.cast(pa.float64())).as_py()
        return ends["min"], ends["max"]

    def is_like(self, other: "_Column") -> bool:
        """Whether it may hold ids, if the other column does."""
        varied = 2 * len(self.values) > len(other.values) > 1
        if not (mine := self.range):
            return varied or (not other.range and self.shared(other.values) > 0)
        if not (theirs := other.range):
            return False
        signs_agree = mine[0] >= 0 or theirs[0] < 0
        return varied and signs_agree and theirs[1] / 2 < mine[1] <= 2 * theirs[1]

    def may_be_ids(self, fractions: bool) -> bool:
        key = _key(self.name)
        if _is_measure(key) or self.numbers_the_edges:
            return False
        numbers = not fractions and self.share(_FRACTION) > 0.1
        return not (numbers or 2 * self.gaps > self.rows or self.share(DATE) > 0.5)


def _describes_the_edge(pair: _Pair, names: Sequence[str], rows: Rows) -> bool:
    """Whether names mislead, as in `person,employer,from,to`, or `drug,target,source`."""
    start, end = map(names.index, pair.names)
    is_span, is_reversed = _key(pair.names[0]) == "from", end < start
    if not (is_span or is_reversed):
        return False
    one, other = (_Column.of(rows, name) for name in pair.names)
    earlier = (_Column.of(rows, name) for name in names[:start] if name not in pair.names)
    rivals = [column for column in earlier if column.may_be_ids(fractions=False)]
    if is_span and one.are_times and other.are_times:
        return len(rivals) > 1
    richer = any(len(column.values) > len(one.values) for column in rivals)
    return is_reversed and richer and not one.shared(other.values)


def _by_values(
    where: object,
    names: list[str],
    named: list[_Pair],
    rows: Rows,
    ids: pa.Array | None,
    first_is_given: bool,
) -> list[str]:
    columns = [_Column.of(rows, name) for name in names]
    fractions = all(column.share(_FRACTION) > 0.1 for column in columns[:2])  # as arXiv's ids are
    tests: list[Callable[[_Column], bool]] = [lambda column: column.may_be_ids(fractions)]
    if not named and not first_is_given and (tree := _tree(columns)):
        return tree
    if ids is not None:
        tests.insert(0, lambda column: 2 * column.shared(ids) > len(column.values))
    for test in tests:
        kept = [c for c in columns if test(c) or (first_is_given and c is columns[0])]
        columns = kept if len(kept) > 1 else columns
    left = [column.name for column in columns]
    named = [pair for pair in named if {*pair.names} <= {*left}]
    best = [pair.names for pair in named if pair.rank[0] == named[0].rank[0]]
    # Behind two other columns, such as user and item, a pair may well describe the edge.
    if len(best) == 1 and (named[0].rank[0] < 2 or {*best[0]} & {*left[:2]}):
        return best[0]
    found = None if len(best) > 1 else _likeliest(columns)
    if found and not (first_is_given and left[0] not in found):
        if len(names) > 2 and as_text(rows, found[0]).equals(as_text(rows, found[1])):
            raise DataError(
                f"{where}: {listed(found)} are equal, so they are not an edge's ends. Give each "
                "end a column, and name them in data.source and data.target."
            )
        return found
    raise DataError(
        f"{where}: an edge's ends may be any two of {listed(left)}. Set data.source and "
        "data.target to their names."
    )


def _tree(columns: list[_Column]) -> list[str] | None:
    """The ends of a table with a row for each node, such as `id,name,manager_id`."""
    own, *others = columns
    refer = [c.name for c in others if 2 * c.shared(own.values) > len(c.values)]
    above = [name for name in refer if _SUPERIOR.fullmatch(_key(name))]
    is_node = not any(_KINDS_OF_NODE.fullmatch(_key(name)) for name in {*refer} - {*above})
    is_node &= is_id_name(own.name) and own.is_distinct
    return [own.name, *above] if is_node and len(above) == 1 else None


def _likeliest(columns: list[_Column]) -> list[str] | None:
    """The first two, if the others only describe the edge; or else the two that share their ids."""
    one, two, *rest = columns
    times = [column for column in rest if column.are_times]
    edge_id = one.is_distinct and one.rows >= 10 and one.jaccard(two) < 0.8
    relation = one.jaccard(two) < 0.5 and any(
        len(c.values) > 4 * len(two.values) for c in rest if c not in times
    )
    rivals = any(column.is_like(one) or column.is_like(two) for column in rest)
    if not rest or not (edge_id or relation or rivals):
        return [one.name, two.name]
    sharing = [(a, b) for a, b in combinations(columns, 2) if a.shared(b.values)]
    if len(sharing) != 1:
        return None
    a, b = sharing[0]
    return [a.name, b.name] if a.is_like(b) or b.is_like(a) else None
