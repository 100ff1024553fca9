import os
import stat

import pytest

from lowerline.support.files import Drafts, replacing


def test_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyError), replacing(path, "w") as file:
        file.write("half")
        raise KeyError
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_write_goes_through_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink() and (tmp_path / "target").read_bytes() == b"new"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_permissions_stay_and_the_draft_has_no_more(tmp_path, mode):
    (path := tmp_path / "out").touch()
    path.chmod(mode)
    with replacing(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_one_failure_keeps_all_the_files(tmp_path):
    (path := tmp_path / "first").write_text("old")
    with pytest.raises(IsADirectoryError), Drafts() as drafts:
        for target in path, tmp_path:
            with drafts.open(target) as file:
                file.write(b"new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
