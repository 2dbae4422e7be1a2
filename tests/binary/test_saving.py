import errno
import os

import pytest

import explorer as ex


def test_saving_replaces_a_file_through_a_link_and_keeps_its_mode(saxpy, tmp_path):
    real, link = tmp_path / "real.cubin", tmp_path / "link.cubin"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    saxpy.save(str(link))
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (saxpy.cubin, 0o640)


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (OSError(errno.ENOSPC, "No space left"), ex.ExplorerError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_save_leaves_everything_as_it_was(saxpy, tmp_path, monkeypatch, failure, seen):
    def fail(_):
        raise failure

    (tmp_path / "kept.cubin").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    for name in ("kept.cubin", "new.cubin"):
        with pytest.raises(seen):
            saxpy.save(tmp_path / name)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"kept.cubin": b"old"}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("no/such.cubin", "folder no does not exist"),
        (".", "is a folder"),
        ("new/", "is a folder"),
        ("", "not a path"),
        (None, "not a path"),
        ("x" * 300, "cannot be written"),
    ],
)
def test_where_nothing_can_be_saved(saxpy, tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ex.ExplorerError, match=message):
        saxpy.save(path)
    assert not list(tmp_path.iterdir())
