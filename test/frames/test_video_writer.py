from fractions import Fraction

import av
import numpy as np
import pytest

from tiercel.errors import OutputError
from tiercel.frames.video_writer import VideoWriter

COLOR = (40, 120, 220)


def written(path, images, rate=30.0):
    with VideoWriter(path, rate) as writer:
        for image in images:
            writer.write(image)
    with av.open(f"file:{path}") as container:
        return [frame.to_ndarray(format="bgr24").astype(int) for frame in container.decode()]


def test_a_file_that_browsers_play(tmp_path):
    path = tmp_path / "a: 100%d é.mp4"
    images = written(path, [np.full((48, 64, 3), COLOR, np.uint8)] * 12, rate=30000 / 1001)
    assert len(images) == 12
    assert np.abs(images[-1] - COLOR).max() <= 4
    with av.open(f"file:{path}") as container:
        (video,) = container.streams
        assert (video.codec_context.name, video.pix_fmt) == ("h264", "yuv420p")
        assert video.average_rate == Fraction(30000, 1001)
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize(("shape", "stored"), [((1, 1), (2, 2)), ((47, 65), (48, 66))])
def test_odd_grey_frames(tmp_path, shape, stored):
    (image,) = written(tmp_path / "a.mp4", [np.full(shape, 200, np.uint8)])
    assert image.shape == (*stored, 3)
    assert np.abs(image - 200).max() <= 3


def test_later_frames_are_fitted_to_the_first(tmp_path):
    images = [np.zeros((32, 96, 3), np.uint8), np.full((200, 200), 255, np.uint8)]
    fitted = written(tmp_path / "a.mp4", images)[1]
    assert fitted.shape == (32, 96, 3)
    assert np.flatnonzero(fitted.mean(axis=(0, 2)) > 127).tolist() == list(range(32, 64))


def test_refusals(tmp_path):
    images = [np.zeros((16, 16), np.uint8)]
    with pytest.raises(OutputError, match="No such file"):
        written(tmp_path / "absent/a.mp4", images)
    with pytest.raises(OutputError, match="rate"):
        written(tmp_path / "a.mp4", images, rate=0)
    with pytest.raises(OutputError, match="no frames"):
        written(tmp_path / "a.mp4", [])


def test_the_callers_error_is_not_hidden(tmp_path):
    with pytest.raises(KeyError), VideoWriter(tmp_path / "a.mp4", 30):
        raise KeyError
