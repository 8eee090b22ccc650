import tempfile

from distgnn.scratch import user_cache_folder


def test_the_cache_leaves_the_home_only_if_it_cannot_be_made_there(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    usual = tmp_path / "home/.cache/distgnn"
    assert user_cache_folder() == usual

    (tmp_path / "home").touch()  # a file, since permissions do not stop root
    private = user_cache_folder().parent
    assert private.parent == tmp_path and private.stat().st_mode & 0o777 == 0o700

    private.chmod(0o777)
    assert user_cache_folder() == usual
