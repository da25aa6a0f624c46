"""Image files as an input: a folder in natural order, or one file."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tiercel.errors import FrameError, SourceError
from tiercel.frames.encodings import decode_file
from tiercel.frames.frame import DEFAULT_RATE, Frame, Stream

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
BAG_SUFFIXES = (".bag", ".mcap", ".db3")


@contextmanager
def open_images(path: Path) -> Iterator[Stream]:
    """List the images now; each is read when its turn comes."""
    files = sorted(filter(_is_image, path.iterdir()), key=_natural) if path.is_dir() else [path]
    if not files:
        inside = sorted(entry.name for entry in path.glob("[!.]*"))
        hint = f"; did you mean one of its entries ({', '.join(inside[:5])})?" if inside else ""
        raise SourceError(f"the folder has no images ({' '.join(IMAGE_SUFFIXES)}){hint}")
    yield Stream(_frames(files), length=len(files))


def bag_files_in(folder: Path) -> list[Path]:
    """The parts of a recording, in order; none if this is a folder of images."""
    entries = sorted(folder.iterdir(), key=_natural)
    # A folder of images may have a metadata.yaml too, or the bag that they came from.
    if any(map(_is_image, entries)) and not (folder / "metadata.yaml").exists():
        return []
    visible = [each for each in entries if each.name[0] != "."]
    return [each for each in visible if each.name.removesuffix(".zstd").endswith(BAG_SUFFIXES)]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "." and path.is_file()


def _natural(path: Path) -> tuple[list[str | float], str]:
    """Order 2 before 10, and names that are only a time (1.25, 1.5) by their value."""
    if re.fullmatch(r"\d+\.\d+", path.stem):
        whole, _, fraction = path.stem.partition(".")
        return ["", int(whole), f".{fraction}"], path.name
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path.name


def _frames(files: list[Path]) -> Iterator[Frame | FrameError]:
    stems = Counter(file.stem for file in files)
    for index, file in enumerate(files):
        try:
            image = decode_file(file.read_bytes())
        except OSError as error:
            yield FrameError(f"{file.name}: {error.strerror}")
        except FrameError as error:
            yield FrameError(f"{file.name}: {error}")
        else:
            # Results are saved by name, so a.jpg and a.png must not share one.
            name = file.stem if stems[file.stem] == 1 else file.name
            yield Frame(image, time=index / DEFAULT_RATE, name=name)
