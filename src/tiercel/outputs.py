"""Outputs appear whole or not at all, and never replace something by accident."""

import itertools
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tiercel.errors import OutputError, SourceError


@contextmanager
def new_output(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary sibling to create as a file or folder; it becomes `path` on success."""
    with _explained(path):
        _refuse_existing(path, overwrite)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        # The stem is cut so that a name near the file system's limit still fits.
        draft = target.parent / f".{target.stem[:40]}-{secrets.token_hex(4)}{path.suffix}"
        draft.touch(exist_ok=False)  # an unwritable place is found before the work, not after
        draft.unlink()
        try:
            yield draft
            if not draft.exists():
                raise OutputError(f"nothing was written to {path}")
            _refuse_existing(path, overwrite)
            _move(draft, target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            with suppress(OSError):
                draft.unlink()


@contextmanager
def output_of_stream(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """As `new_output`, but if the input breaks off, the results so far are kept apart."""
    with new_output(path, overwrite=overwrite) as draft:
        try:
            yield draft
        except SourceError as error:
            kept = unused_folder(f"{path.resolve()}-partial") / path.resolve().name
            draft.rename(kept)
            raise SourceError(f"{error}. The results so far are in {kept}") from None


def refuse_shared_paths(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """No output may be an input or another output, even when overwriting is allowed."""
    taken = {os.path.realpath(each) for each in inputs if each}
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise OutputError(f"{path} is named twice; each output needs a path of its own")
        taken.add(os.path.realpath(path))


def unused_folder(stem: str) -> Path:
    """Create and return the first of `stem`, `stem-2`, ... that does not exist."""
    with _explained(Path(stem)):
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        numbers = itertools.count(2)
        folder = Path(stem)
        while True:
            with suppress(FileExistsError):
                folder.mkdir()
                return folder
            folder = Path(f"{Path(stem)}-{next(numbers)}")


@contextmanager
def default_folder(stem: str) -> Iterator[Path]:
    """As `unused_folder`, but a run that leaves it empty gives its name back."""
    folder = unused_folder(stem)
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def _refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        if any(path.iterdir()):
            raise OutputError(f"{path} is a folder that is not empty; choose another path")
    elif os.path.lexists(path) and not (overwrite and path.is_file()):
        raise OutputError(f"{path} already exists; choose another path or remove it")


def _move(draft: Path, target: Path) -> None:
    if draft.is_dir() and target.is_dir():
        # Fill the empty folder: it may be a mount point, or a shell's working directory.
        for entry in list(draft.iterdir()):
            shutil.move(entry, target)
        return
    if target.is_dir():
        target.rmdir()
    elif draft.is_dir() and target.exists():
        raise OutputError(f"{target} is a file, and a folder may not replace it")
    draft.replace(target)
