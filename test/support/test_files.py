import pytest

from lowerline.support.files import replacing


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
