from pathlib import Path

import pytest

from unswayed.errors import InputError
from unswayed.files import cache_folder, check_empty, staged


def test_an_interrupt_between_the_two_renames_restores_the_old_folder(tmp_path, snapshot, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "old").write_text("old")
    before = snapshot(tmp_path)

    def interrupt(*arguments):
        assert not (tmp_path / "run").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "run") as draft:
        draft.mkdir()
    assert snapshot(tmp_path) == before


def test_a_mounted_folder_is_refused_since_it_cannot_be_swapped(tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.ismount", lambda path: path == tmp_path)
    with pytest.raises(InputError, match="Name one inside"):
        check_empty(tmp_path)
    check_empty(tmp_path / "run")


def test_the_cache_follows_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("UNSWAYED_CACHE", "~/own")
    assert cache_folder("features") == tmp_path / "own" / "features"
    monkeypatch.delenv("UNSWAYED_CACHE")
    assert cache_folder("features") == tmp_path / "xdg" / "unswayed" / "features"
