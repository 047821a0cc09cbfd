from pathlib import Path

import pytest

from scenedata.errors import UserError
from scenedata.folders import read_info, write_folder


def write(path, number):
    with write_folder(path, "model", {"number": number}) as folder:
        (folder / "weights").write_text(str(number))
        (folder / "curves.png").touch()


def test_a_write_that_stops_between_its_two_renames_loses_nothing(tmp_path, monkeypatch):
    write(tmp_path / "model", 1)
    rename = Path.rename

    def stopping(self, target):
        if self.name == "new":
            raise KeyboardInterrupt
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", stopping)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "model", 2)
    assert read_info(tmp_path / "model", "model") == {"number": 1}


def test_a_folder_needs_all_its_files_but_its_pictures(tmp_path):
    write(tmp_path / "model", 1)
    (tmp_path / "model" / "curves.png").unlink()
    assert read_info(tmp_path / "model", "model") == {"number": 1}
    (tmp_path / "model" / "weights").unlink()
    with pytest.raises(UserError, match="weights is missing"):
        read_info(tmp_path / "model", "model")
