import numpy as np
import pytest

from distgnn import api
from distgnn.data import colouring
from distgnn.data.dataset import UNLABELLED
from distgnn.errors import DataError, JobError
from distgnn.prepare.formats import read_adjacency, user_ids
from distgnn.progress import Progress
from tests.data.table_samples import by_name, listed_edges, read

ROWS = "1,1\n1,2\n2,2\n3,1\n"
RATINGS = f"userId,movieId\n{ROWS}"


@pytest.mark.parametrize(
    "header", ["userId,movieId", "user,item", "student_id,course_id", "drug,gene"]
)
def test_two_things_that_share_ids_are_asked_about(tmp_path, header):
    with pytest.raises(DataError, match=r"'1' is in both.*data\.bipartite=true"):
        read(tmp_path, None, f"{header}\n{ROWS}")
    assert read(tmp_path, None, f"{header}\n{ROWS}", bipartite=False).nodes == 3
    data = read(tmp_path, None, f"{header}\n{ROWS}", bipartite=True)
    assert data.sides.tolist() == [0, 0, 0, 1, 1]
    assert data.edges.tolist() == [[0, 3], [0, 4], [1, 4], [2, 3]]
    assert listed_edges(data) == [(1, 1), (1, 2), (2, 2), (3, 1)]


@pytest.mark.parametrize(
    "header",
    ["source,target", "user_id,friend_id", "from_user,to_user", "gene1,gene2", "u,v", "id,id"],
)
def test_two_of_a_kind_are_not(tmp_path, header):
    assert read(tmp_path, None, f"{header}\n{ROWS}").sides is None


def test_only_a_table_of_all_nodes_settles_it(tmp_path):
    assert read(tmp_path, "id,age\n1,5\n2,6\n3,8\n", RATINGS).sides is None
    with pytest.raises(DataError, match="seem to be different things"):
        read(tmp_path, "userId,age\n1,5\n2,6\n3,8\n", RATINGS)


def test_a_table_without_a_header_says_that_it_took_one_kind(tmp_path):
    assert any("2 rows join a node to itself" in note for note in read(tmp_path, None, ROWS).notes)


@pytest.mark.parametrize("both_ways", [False, True])
def test_two_sides_are_found_whichever_way_the_rows_point(tmp_path, both_ways, monkeypatch):
    monkeypatch.setattr(colouring, "_ROWS_AT_ONCE", 30)
    pairs = [(f"u{u}", f"i{i}") for u in range(9) for i in range(7) if (u + i) % 4]
    pairs.append(("u9", "i9"))
    rows = [pair[:: -1 if place % 3 == 1 else 1] for place, pair in enumerate(pairs[:-1])]
    rows += pairs[-1:]
    rows += [row[::-1] for row in rows] * both_ways
    text = "source,target\n" + "".join(f"{u},{v}\n" for u, v in rows)
    with pytest.raises(DataError, match="fall into two sides"):
        read(tmp_path, None, text)
    data = read(tmp_path, None, text, bipartite=True)
    assert set(listed_edges(data)) == set(pairs)
    assert np.bincount(data.sides).tolist() == [10, 8]
    assert read(tmp_path, None, text + "u0,u1\n").sides is None
    assert read(tmp_path, None, "source,target\na,b\nb,c\nc,d\nd,a\n").sides is None


def test_a_small_ring_with_only_even_cycles_is_of_one_kind(tmp_path):
    rows = [f"{node},{(node + step) % 20}\n" for node in range(20) for step in (1, 3)]
    assert read(tmp_path, None, "source,target\n" + "".join(rows)).sides is None


def test_the_first_release_knew_one_kind(tmp_path):
    assert read(tmp_path, None, RATINGS, version=1).nodes == 3
    assert read(tmp_path, None, "source,target\na,x\nb,x\n", version=1).sides is None


@pytest.mark.parametrize("bipartite", [None, True])
def test_columns_without_a_shared_id_are_two_sides_of_one_table(tmp_path, bipartite):
    data = read(tmp_path, "id\na\nb\nlone\nx\n", "source,target\nx,a\nx,b\n", bipartite=bipartite)
    assert data.sides.tolist() == [1, 1, -1, 0]


def test_each_side_has_its_own_table(tmp_path):
    films = tmp_path / "films.csv"
    films.write_text("genre,movieId\nwar,2\nfun,1\nfun,9\n")
    users = "userId,paid,kind\n3,1,a\n1,0,b\n2,1,a\n"
    keys = {"target_nodes": str(films), "label": "kind", "leak_check": False, "scaling": "none"}
    data = read(tmp_path, users, RATINGS, **keys)
    assert data.ids.to_pylist() == [1, 2, 3, 1, 2, 9]
    assert by_name(data)["paid"] == [0, 1, 1, 0, 0, 0]
    assert by_name(data)["genre=fun"] == [0, 0, 0, 1, 0, 1]
    assert data.labels.tolist() == [1, 0, 0, *[UNLABELLED] * 3]
    only = read(tmp_path, users, RATINGS, features="genre", **keys)
    assert {name.partition("=")[0] for name in only.feature_names} == {"genre"}
    with pytest.raises(
        DataError, match=r"'movieId': '7' is not in the column 'movieId' of .*films"
    ):
        read(tmp_path, users, RATINGS + "1,7\n", **keys)


@pytest.mark.parametrize(
    ("text", "sides"),
    [
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 2\n1 1\n2 1\n", [0, 0, 1, 1, 1]),
        ("% bip unweighted\n1 1\n2 1\n", [0, 0, 1]),
    ],
)
def test_a_file_may_say_that_it_has_two_sides(tmp_path, text, sides):
    data = read(tmp_path, None, text)
    assert data.sides.tolist() == sides
    assert listed_edges(data) == [(1, 1), (2, 1)]


def prepared_split(tmp_path, rows, **keys):
    (tmp_path / "edges.csv").write_text("source,target,w,when\n" + "\n".join(rows))
    data = {"edges": str(tmp_path / "edges.csv"), "weight": "w", "scaling": "none"} | keys
    job = {"data": data, "model": {"name": "cn"}, "train": {"metric": "auc"}}
    prepared = api.prepare(job, {}, Progress()).prepared
    ids = np.array(user_ids(prepared.graph, np.arange(prepared.graph.info["nodes"])))
    parts = [{*map("".join, ids[prepared.links[name]])} for name in ("pairs", "valid", "test")]
    return parts, read_adjacency(prepared.links)


@pytest.mark.parametrize(
    ("marks", "keys"),
    [
        (["train", "valid", "test"], {"split_column": "when"}),
        (["train", "dev", "Test"], {}),
        (["9", "10", "11"], {"time": "when"}),
        (["31/12/2020", "02/01/2021", "01/02/2021"], {"time": "when"}),
    ],
)
def test_a_pair_that_recurs_is_only_in_its_earliest_part(tmp_path, marks, keys):
    early, middle, late = marks
    rows = [f"b,a,9,{late}", f"a,b,1,{early}", f"b,c,2,{early}", f"b,c,3,{early}"]
    rows += [f"d,c,1,{late}", f"c,d,1,{middle}", f"e,f,1,{late}", f"e,e,1,{late}"]
    parts, training = prepared_split(tmp_path, rows, **keys)
    assert parts == [{"ab", "bc"}, {"cd"}, {"ef"}]
    assert training.degrees.tolist() == [1, 4, 3, 0, 0, 0]  # not the later weight of 9


def test_fractions_cut_the_time_and_win_over_a_column(tmp_path):
    rows = [f"{u},{v},1,{time}" for time, (u, v) in enumerate(zip("abcdefghij", "bcdefghijk"))]  # noqa: B905
    parts, _ = prepared_split(tmp_path, rows, time="when", split=[0.5, 0.2, 0.3])
    assert parts[1:] == [{"fg", "gh"}, {"hi", "ij", "jk"}]
    with pytest.raises(DataError, match="line 12, column 'when': the time is empty"):
        prepared_split(tmp_path, [*rows, "a,k,1,"], time="when")
    with pytest.raises(JobError, match="both choose the split"):
        prepared_split(tmp_path, rows, time="when", split_column="when")
    rows = [f"{row[:6]}{'train' if row < 'j' else 'test'}" for row in rows]
    assert list(map(len, prepared_split(tmp_path, rows)[0])) == [8, 1, 1]
    assert list(map(len, prepared_split(tmp_path, rows, split=[0.5, 0.2, 0.3])[0])) == [5, 2, 3]
