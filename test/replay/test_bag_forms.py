import os

import numpy as np
import pytest

from replay.recordings import PERIOD_NS, START_NS, picture, record, record_split
from tiercel.errors import SourceError
from tiercel.frames.sources import open_source

FORMS = [
    *(("mcap", each) for each in ("", "STORAGE", "FILE", "MESSAGE")),
    *(("db3", each) for each in ("", "FILE", "MESSAGE")),
    *(("bag", each) for each in ("", "BZ2", "LZ4")),
]


def numbers(frames):
    found = [(each.recorded_ns - START_NS) // PERIOD_NS for each in frames]
    assert all(map(np.array_equal, (each.image for each in frames), map(picture, found)))
    return found


def read_until_the_cut(path):
    frames = []
    with open_source(str(path)) as source, pytest.raises(SourceError, match="truncated"):
        frames.extend(source)
    return numbers(frames)


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_split_and_compressed_bags(tmp_path, storage, compression):
    folder = record_split(tmp_path / "a", [(20, 21), (22,), (23, 24)], storage, compression)
    with open_source(str(folder)) as source:
        assert (source.length, source.rate) == (5, 25)
        assert numbers(list(source)) == [20, 21, 22, 23, 24]


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("storage", ["mcap", "db3", "bag"])
def test_the_parts_before_a_truncated_one_are_read(tmp_path, storage, listed):
    folder = record_split(tmp_path / "a", [(20, 21), (22, 23), (24,)], storage)
    os.truncate(folder / f"part_10.{storage}", 9000)
    if not listed:
        (folder / "metadata.yaml").unlink(missing_ok=True)
    assert read_until_the_cut(folder) == [20, 21]


@pytest.mark.parametrize("cut", [1, 37, 200_000])
def test_the_whole_chunks_of_a_truncated_mcap_are_read(tmp_path, cut):
    file = record(tmp_path / "a", range(130)) / "a.mcap"  # 55 frames fill a chunk
    os.truncate(file, size := file.stat().st_size - cut)
    assert read_until_the_cut(file) == list(range(110 if cut > 100 else 130))
    assert file.stat().st_size == size
