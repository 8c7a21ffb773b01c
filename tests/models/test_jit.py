import shutil
from pathlib import Path

import numpy as np
import pytest

from models import jit


def test_code_compiles_where_no_folder_can_be_written_to(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr("pathlib.Path.mkdir", refuse)
    monkeypatch.setattr("os.makedirs", refuse)
    monkeypatch.setattr(jit, "_cache_folder", jit._cache_folder.__wrapped__)
    assert jit.compiled(lambda values: values[0] + values[1])(np.array([2, 3])) == 5


@pytest.mark.parametrize(
    ("edited", "is_compiled"),
    [("scoring/vectors.py", True), ("schema/events.py", True), ("scoring/wording.py", False)],
)
def test_only_an_edit_to_what_is_compiled_starts_a_new_cache(edited, is_compiled, tmp_path, monkeypatch):
    package = tmp_path / "models"
    shutil.copytree(Path(jit.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(jit, "__file__", str(package / "jit.py"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    before = jit._cache_folder.__wrapped__()
    with (package / edited).open("a") as source:
        source.write("EDITED = True\n")
    assert (jit._cache_folder.__wrapped__() != before) == is_compiled
