import errno
from pathlib import Path

import pytest

from tiercel.errors import OutputError
from tiercel.outputs import new_output, unused_folder


def write_file(path, then=lambda: None, **options):
    with new_output(path, **options) as draft:
        draft.write_text("new")
        then()


def write_folder(path, then=lambda: None, **options):
    with new_output(path, **options) as draft:
        draft.mkdir()
        (draft / "inner").write_text("new")
        then()


def test_a_file_appears_only_when_whole(tmp_path):
    path = tmp_path / "new" / ("a" * 250 + ".mp4")
    with new_output(path) as draft:
        assert (draft.parent, draft.suffix, draft.exists()) == (path.parent, ".mp4", False)
        draft.write_text("new")
        assert not path.exists()
    assert list(path.parent.iterdir()) == [path]
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_an_empty_folder_is_filled_even_as_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    write_folder(Path())
    assert Path("inner").read_text() == "new"
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@pytest.mark.parametrize("write", [write_file, write_folder])
def test_what_may_be_replaced(tmp_path, write):
    for name in ("empty", "full"):
        (tmp_path / name).mkdir()
    for name in ("file", "full/kept"):
        (tmp_path / name).write_text("old")
    (tmp_path / "link").symlink_to("absent")
    for name, overwrite in [("file", False), ("full", False), ("full", True), ("link", True)]:
        with pytest.raises(OutputError, match="choose another path"):
            write(tmp_path / name, overwrite=overwrite)
    assert (tmp_path / "file").read_text() == (tmp_path / "full/kept").read_text() == "old"

    allowed = [("absent", False), ("empty", False), ("file", True)]
    if write is write_folder:
        with pytest.raises(OutputError, match="a folder may not replace it"):
            write(tmp_path / allowed.pop()[0], overwrite=True)
    for name, overwrite in allowed:
        write(tmp_path / name, overwrite=overwrite)
        assert (tmp_path / name / ("inner" if write is write_folder else "")).read_text() == "new"


@pytest.mark.parametrize("write", [write_file, write_folder])
@pytest.mark.parametrize(
    ("error", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), OutputError)],
)
def test_a_failure_leaves_things_as_they_were(tmp_path, write, error, seen):
    def fail():
        raise error

    (tmp_path / "out").write_text("old")
    with pytest.raises(seen):
        write(tmp_path / "out", fail, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(OutputError, match="already exists"):
        write_file(tmp_path / "out", lambda: (tmp_path / "out").write_text("theirs"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_refusals(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="cannot write"):
        write_file(tmp_path / "file/out")
    with pytest.raises(OutputError, match="cannot write"):
        unused_folder(str(tmp_path / "file/out"))
    with pytest.raises(OutputError, match="nothing was written"), new_output(tmp_path / "out"):
        pass


def test_unused_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("demo-2").touch()
    folders = [unused_folder("demo") for _ in range(3)]
    assert folders == [Path("demo"), Path("demo-3"), Path("demo-4")]
    assert all(folder.is_dir() for folder in folders)
