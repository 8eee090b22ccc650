"""Numbers, flags, dates and text in a table, in training and in new data."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, rankdata

from distgnn.data.encoding import encoding_of
from distgnn.data.layout import Layout
from distgnn.errors import DataError
from tests.data.table_samples import by_name
from tests.data.test_features import COUNT, ROW, read_frame

DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW * 3, "D")
VIEWS = np.random.default_rng(0).lognormal(5, 3, COUNT)


def cycled(*values):
    return [values[row % len(values)] for row in ROW]


def saved(data):
    return json.loads(json.dumps(encoding_of(data, False, False)))


def test_numbers_become_normal_quantiles_unless_standardised(tmp_path):
    views = np.array([999_999_999, *VIEWS[1:]])
    found = by_name(read_frame(tmp_path, {"views": views}))["views"]
    np.testing.assert_allclose(found, norm.ppf((rankdata(views) - 0.5) / COUNT), atol=0.125)
    plain = by_name(read_frame(tmp_path, {"views": views}, scaling="standard"))["views"]
    np.testing.assert_allclose(plain, (views - views.mean()) / views.std(), rtol=1e-6)


def test_a_flag_is_one_centred_feature_however_it_is_spelt(tmp_path):
    pairs = [(True, False), ("Yes", "NO"), (1, 0), ("y", "n")]
    data = read_frame(tmp_path, {f"f{k}": cycled(y, n, n, n) for k, (y, n) in enumerate(pairs)})
    assert data.feature_names == ["f0", "f1", "f2", "f3"]
    assert (data.features == data.features[:, :1]).all() and data.features[0, 0] > 1
    assert data.features.mean() == pytest.approx(0, abs=1e-6)
    swapped = {f"f{3 - k}": cycled(y, n, n, n) for k, (y, n) in enumerate(pairs)}
    np.testing.assert_equal(
        read_frame(tmp_path, swapped, encoding=saved(data)).features, data.features
    )


def test_dates_are_numbers_and_new_ones_keep_the_order_of_training(tmp_path):
    data = read_frame(tmp_path, {"day": DAYS.strftime("%d/%m/%Y")})
    np.testing.assert_equal(read_frame(tmp_path, {"day": DAYS}, True).features, data.features)
    new = read_frame(tmp_path, {"day": cycled("04/01/2020")}, encoding=saved(data))
    assert new.features[0] == data.features[1]
    with pytest.raises(DataError, match="line 2, column 'day': '7' is not a date"):
        read_frame(tmp_path, {"day": cycled(7)}, encoding=saved(data))


def test_case_and_spacing_make_no_category(tmp_path):
    data = read_frame(
        tmp_path, {"town": cycled("Oslo", "Oslo", "OSLO ", "Rome, NY", "rome,  ny", "Rome, NY")}
    )
    assert data.feature_names == ["town=Oslo", "town=Rome, NY"]
    new = read_frame(tmp_path, {"town": cycled("oslo", "ROME, NY")}, encoding=saved(data))
    assert new.features[:2].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("spell", ["|".join, "; ".join, ",".join, str, list])
def test_lists_are_split_into_their_parts(tmp_path, spell):
    lists = cycled(["Adventure", "Comedy"], ["Comedy", "Sci Fi"], [], ["Sci Fi"])
    data = read_frame(tmp_path, {"genre": list(map(spell, lists))}, parquet=spell is list)
    assert by_name(data) == {
        f"genre has {part}": [part in parts for parts in lists]
        for part in ("Adventure", "Comedy", "Sci Fi")
    }


@pytest.mark.parametrize(
    "spell", [str, lambda x: str(np.array(x)), lambda x: ";".join(map(str, x))]
)
def test_a_vector_may_be_written_as_text(tmp_path, spell):
    vectors = cycled([0.5, -2, 1e-3], None, [1, 0, 0])
    typed = read_frame(tmp_path, {"v": vectors}, parquet=True)
    for encoding in (None, saved(typed)):
        data = read_frame(tmp_path, {"v": [x and spell(x) for x in vectors]}, encoding=encoding)
        assert by_name(data) == by_name(typed)


def test_long_numbers_are_features_unless_they_are_codes(tmp_path):
    columns = {"opened": 1_600_000_000 + 977 * ROW, "revenue": 10**9 + 10**7 * ROW**2}
    data = read_frame(tmp_path, columns | {"phone": 4_790_000_000 + 977 * ROW})
    assert data.feature_names == [*columns]


def test_text_that_is_asked_for_becomes_weighted_words(tmp_path):
    bios = [f"{'Jazz' if row % 4 else 'Café'} fan, no{row}" for row in ROW]
    data = read_frame(tmp_path, {"bio": bios}, features="bio")
    assert data.feature_names == ["bio has café", "bio has fan", "bio has jazz"]
    rare = 1 + np.log((1 + COUNT) / (1 + COUNT / 4))
    np.testing.assert_allclose(data.features[0], np.array([rare, 1, 0]) / np.hypot(rare, 1), 1e-5)
    new = read_frame(tmp_path, {"bio": cycled("JAZZ hands", None)}, encoding=saved(data))
    assert new.features[:2].tolist() == [[0, 0, 1], [0, 0, 0]]


def test_new_values_are_bounded_and_named(tmp_path):
    columns = {"days": ROW / 2, "views": VIEWS, "level": 5, "land": "NO1"}
    columns |= {"tags": "a|b", "zone": cycled("x", None)}
    data = read_frame(tmp_path, columns)
    moved = {
        "days": ROW / 2 * 86_400,
        "level": 500,
        "land": "SE3",
        "tags": "a",
        "zone": cycled("y", None),
    }
    new = read_frame(tmp_path, columns | moved, encoding=saved(data))
    np.testing.assert_equal(new.features[:, 1:], data.features[:, 1:])
    assert new.features[:, 0].max() == data.features[:, 0].max()
    (note,) = (note for note in new.notes if note.startswith("Far from training"))
    assert [name for name in columns if repr(name) in note] == ["days", "level"]


def test_the_layout_groups_features_and_undoes_their_scales(tmp_path):
    columns = {"a": [None, *VIEWS[1:]], "b": cycled("no", "yes"), "c": cycled("x", "z"), "d": DAYS}
    data = read_frame(tmp_path, columns)
    layout = Layout(saved(data), [*data.feature_names, "degree"])
    assert [(g.name, g.kind, list(g.features), g.missing) for g in layout.groups] == [
        ("a", "number", [0, 1], 1),
        ("b", "flag", [2], None),
        ("c", "category", [3, 4], None),
        ("d", "date", [5], None),
        ("degree", "raw", [6], None),
    ]
    seconds = [day.timestamp() for day in DAYS]
    for feature, values in ((0, VIEWS), (2, ROW % 2), (5, seconds)):
        found = layout.decode(feature, data.features[1:, feature])
        np.testing.assert_allclose(found, values[1:], rtol=1e-4, atol=1e-6)
