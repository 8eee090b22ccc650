from contextlib import suppress

import pytest

from distgnn.storage.checksum import checksum, dump_checked, file_checksum, load_checked


def test_the_checksum_is_xxh3_128_however_the_bytes_are_read(tmp_path):
    assert checksum(b"") == "99aa06d3014798d86001c324468d497f"  # xxHash's own test vector
    content = bytes(range(251)) * 3000
    (tmp_path / "file").write_bytes(content)
    assert file_checksum(tmp_path / "file") == checksum(content) != checksum(content[:-1])


def test_no_flipped_bit_or_cut_reads_back_as_another_record():
    record = {"classes": ["cat", "é"], "mean": 0.1, "limit": float("inf"), "by": {"1": None}}
    content = dump_checked(record)
    assert load_checked(content) == record
    for bit in range(8 * len(content)):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        with suppress(ValueError):
            assert load_checked(bytes(flipped)) == record
    for other in (None, b"[]", b"{}", *(content[:end] for end in range(len(content)))):
        with pytest.raises(ValueError):
            load_checked(other)
