import os
import stat

import pytest

from lowerline.support.atomic import AtomicFiles, atomic_open


def test_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyError), atomic_open(path, "w") as file:
        file.write("half")
        raise KeyError
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_write_goes_through_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    with atomic_open(link) as file:
        file.write(b"new")
    assert link.is_symlink() and (tmp_path / "target").read_bytes() == b"new"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_permissions_stay_and_the_draft_has_no_more(tmp_path, mode):
    (path := tmp_path / "out").touch()
    path.chmod(mode)
    with atomic_open(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_one_failure_keeps_all_the_files(tmp_path):
    (path := tmp_path / "first").write_text("old")
    with pytest.raises(IsADirectoryError), AtomicFiles() as files:
        for target in path, tmp_path:
            with files.open(target) as file:
                file.write(b"new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
