import stat

from models.files import replacing


def test_a_private_file_is_never_open_to_others_while_it_is_replaced(tmp_path):
    path = tmp_path / "log.csv"
    path.touch(0o600)
    with replacing(path) as draft:
        draft.write(b"ada")
        assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [0o600, 0o600]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "log.csv"
    path.touch()
    path.chmod(0o664)
    with replacing(path) as draft:
        draft.write(b"ada")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (0o664, b"ada")
