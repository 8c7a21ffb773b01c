import pytest

from stopout.flags.common import read_password


@pytest.mark.parametrize("saved", [b"s3cret ", b"s3cret \n", b"\xef\xbb\xbfs3cret \r\n"])
def test_a_password_is_the_same_however_an_editor_saves_it(tmp_path, monkeypatch, saved):
    monkeypatch.setenv("SECRET", "from the environment")
    (tmp_path / "password").write_bytes(saved)
    assert read_password(tmp_path / "password", "SECRET") == "s3cret "
    assert read_password(None, "SECRET") == "from the environment"
