import gzip

import numpy as np
import pytest

from distgnn import pieces
from distgnn.data.formats.numeric_text import read_floats, read_integers, read_optional_floats
from distgnn.data.tables import text_blocks
from distgnn.errors import DataError


@pytest.fixture(params=["one block", "many blocks"])
def write(request, tmp_path, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 3)
        monkeypatch.setattr(pieces, "BLOCK_BYTES", 7)

    def write(content: bytes):
        (tmp_path / "table.csv").write_bytes(content)
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    "content",
    [
        b"1,2\n30,4\n",
        b"1,2\n30,4",
        b"\xef\xbb\xbf1,2\r\n30,4\r\n",
        b"1,2\r30,4\r",
        b"\n1,2\n\n30,4\n\n  \n\n",
        b"1, 2 \n 30 ,4\n",
        b'"1","2"\n"30","4"\n',
        b"1.0,2.000e+00\n3e1,+4\n",
        gzip.compress(b"\xef\xbb\xbf1,2\n", mtime=0) + gzip.compress(b"30,4\n", mtime=0),
    ],
)
def test_spellings_of_one_table(write, content):
    assert read_integers(write(content), width=2).tolist() == [[1, 2], [30, 4]]
    assert read_floats(write(content)).tolist() == [[1, 2], [30, 4]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"5", "expected 2 value.* found 1"),
        (b"5,6,7", "expected 2 value.* found 3"),
        (b"5,", "found an empty"),
        (b"5;6", "expected 2 value.* found 1"),
        (b"5,x", "'x' is not a number"),
        (b"5,1_0", "'1_0' is not a number"),
        (b'"5,6"', "expected 2 value.* found 1"),
        (b'5,"6', "'6.* is not a number"),
        (b"5,6.5", "found 6.5 where a whole number"),
        (b"5,4294967297", "found 4294967297 where"),
        (b"5,inf", "found inf where"),
    ],
)
def test_bad_row_is_named(write, row, message):
    with pytest.raises(DataError, match=f"table.csv, row 3: {message}"):
        read_integers(write(b"1,2\n3,4\n" + row + b"\n7,8\n"), width=2)


def test_utf16_needs_its_byte_order_mark(write):
    assert read_floats(write("1,2\r\n30,4".encode("utf-16"))).tolist() == [[1, 2], [30, 4]]
    with pytest.raises(DataError, match="Save it as UTF-8"):
        read_floats(write("1,2\n".encode("utf-16-le")))


def test_the_largest_integers_are_exact(write):
    path = write("".join(f"{2**31 - 1 - i}\n" for i in range(50)).encode())
    values = read_integers(path, width=1)
    assert values[:, 0].tolist() == [2**31 - 1 - i for i in range(50)]


@pytest.mark.parametrize("gap", [b"", b"nan", b"NaN", b'""', b" "])
def test_missing_values_keep_their_line(write, gap):
    values = read_optional_floats(write(b"\r\n".join([gap, b"1", gap, gap, b"2.0", b""])))[:, 0]
    np.testing.assert_array_equal(values, [np.nan, 1, np.nan, np.nan, 2])
