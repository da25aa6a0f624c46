import array
import struct
import tracemalloc
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiercel.errors import FrameError
from tiercel.frames.encodings import decode_compressed, decode_file, decode_raw

WIDTH, HEIGHT = 8, 6
B, G, R = BGR = (40, 120, 220)
Y, U, V = 137, 78, 178  # the same colour in limited-range BT.601

# The smallest repeating block of each encoding, as rows of samples.
BLOCKS = {
    "bgr8": [[B, G, R] * 2],
    "8UC3": [[B, G, R] * 2],
    "rgb8": [[R, G, B] * 2],
    "bgra8": [[B, G, R, 9] * 2],
    "8UC4": [[B, G, R, 9] * 2],
    "rgba8": [[R, G, B, 9] * 2],
    "mono8": [[G, G]],
    "8UC1": [[G, G]],
    "bayer_rggb8": [[R, G], [G, B]],
    "bayer_bggr8": [[B, G], [G, R]],
    "bayer_gbrg8": [[G, B], [R, G]],
    "bayer_grbg8": [[G, R], [B, G]],
    "uyvy": [[U, Y, V, Y]],
    "yuv422": [[U, Y, V, Y]],
    "yuyv": [[Y, U, Y, V]],
    "yuv422_yuy2": [[Y, U, Y, V]],
    "nv12": [[Y, Y]],
    "nv21": [[Y, Y]],
}
BLOCKS |= {name.replace("8", "16"): block for name, block in BLOCKS.items() if "8" in name}
CHROMA = {"nv12": [U, V], "nv21": [V, U]}
GREY = ("mono8", "mono16", "8UC1", "16UC1")

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def flat_rows(encoding, big_endian=False):
    block = BLOCKS[encoding]
    rows = np.tile(block, (HEIGHT // len(block), WIDTH // 2))
    if encoding in CHROMA:
        rows = np.vstack([rows, np.tile(CHROMA[encoding], (HEIGHT // 2, WIDTH // 2))])
    if "16" in encoding:  # the offset makes the two bytes differ
        return (rows * 257 + 60).astype(">u2" if big_endian else "<u2").view(np.uint8)
    return rows.astype(np.uint8)


def encoded(suffix, image, *options):
    return cv2.imencode(suffix, image, options)[1].tobytes()


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def with_exif(jpeg, trailer=b""):
    """Add EXIF that asks for a quarter turn."""
    tiff = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)
    body = b"Exif\0\0" + tiff + trailer
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body + jpeg[2:]


def assert_is_frame(image):
    assert image.dtype == np.uint8
    assert image.flags.c_contiguous
    assert image.shape[2:] in ((), (3,))


@pytest.mark.parametrize("encoding", BLOCKS)
def test_known_colour(encoding):
    expected = np.full((HEIGHT, WIDTH), G) if encoding in GREY else np.tile(BGR, (HEIGHT, WIDTH, 1))
    is_yuv = Y in BLOCKS[encoding][0]
    for padding, big_endian in [(0, False), (0, True), (3, False), (4, True)]:
        rows = np.pad(flat_rows(encoding, big_endian), ((0, 0), (0, padding)), constant_values=255)
        image = decode_raw(rows.tobytes(), WIDTH, HEIGHT, rows.shape[1], encoding, big_endian)
        assert_is_frame(image)
        assert image.shape == expected.shape
        assert np.abs(image - expected).max() <= is_yuv


def test_nv12_whose_step_counts_the_chroma():
    data = noise(HEIGHT * 3 // 2, WIDTH)
    expected = decode_raw(data, WIDTH, HEIGHT, WIDTH, "nv12", False)
    assert np.array_equal(decode_raw(data, WIDTH, HEIGHT, WIDTH * 3 // 2, "NV12", False), expected)


@pytest.mark.parametrize("container", [bytes, bytearray, lambda data: array.array("B", data)])
@pytest.mark.parametrize(("encoding", "channels"), [("bgr8", 3), ("mono8", 1)])
def test_plain_frames_are_not_copied(container, encoding, channels):
    data = container(noise(HEIGHT, WIDTH, channels).tobytes())
    image = decode_raw(data, WIDTH, HEIGHT, WIDTH * channels, encoding, True)
    assert np.shares_memory(image, np.frombuffer(data, np.uint8))


def test_16_bits_have_one_scale_whatever_the_range():
    values = np.array([[0, 128, 129, 2570, 65535]], np.uint16)
    assert decode_raw(values, 5, 1, 10, "mono16", False).tolist() == [[0, 0, 1, 10, 255]]
    assert decode_raw(values[:, :4], 4, 1, 8, "16UC1", False).tolist() == [[0, 0, 1, 10]]
    assert decode_compressed(encoded(".png", values), "png").tolist() == [[0, 0, 1, 10, 255]]


@pytest.mark.parametrize(
    ("data", "width", "height", "step", "encoding", "cause"),
    [
        (bytes(47), 4, 4, 12, "bgr8", "47 bytes.*48"),
        (bytes(64), 4, 4, 12, "bgr8", "64 bytes.*48"),
        (bytes(48), 4, 4, 4, "bgr8", "step is 4.*12 bytes"),
        (b"", 4, 4, 12, "bgr8", "no data"),
        (None, 4, 4, 12, "bgr8", "not a contiguous buffer"),
        (b"", 0, 0, 0, "bgr8", "empty"),
        (bytes(8193), 8193, 1, 8193, "mono8", "over the limit"),
        (bytes(64), 4, 4, 16, "32FC1", "floating-point"),
        (bytes(32), 4, 4, 8, "16SC1", "unsupported encoding '16SC1'"),
        (bytes(24), 3, 4, 6, "yuyv", "even width"),
        (bytes(16), 4, 3, 4, "nv12", "even width and height"),
        (bytes(16), 4, 4, 4, "nv21", "6 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_raw_refusals(data, width, height, step, encoding, cause):
    with pytest.raises(FrameError, match=cause):
        decode_raw(data, width, height, step, encoding, False)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize(
    ("stored", "label", "expected"),
    [
        (BGR, "jpeg", BGR),
        (BGR, "", BGR),
        (BGR, "rgb8; jpeg compressed bgr8", BGR),
        (BGR[::-1], "bgr8; jpeg compressed rgb8", BGR),
        (BGR, "mono8; jpeg compressed ", BGR),
        (BGR, "yuv422; jpeg compressed mono8", BGR),
        (BGR, "bayer_rggb8; jpeg compressed bgr8", BGR),
        ((*BGR, 9), "bgra8; png compressed bgra8", BGR),
        ((G,), "rgb8; jpeg compressed rgb8", G),
    ],
)
def test_compressed_colours(suffix, stored, label, expected):
    image = decode_compressed(encoded(suffix, np.tile(np.uint8(stored), (16, 24, 1))), label)
    assert_is_frame(image)
    assert image.shape == (16, 24, *np.shape(expected))
    assert np.abs(image.astype(int) - expected).max() <= 2


def test_compressed_bayer_is_demosaiced():
    png = encoded(".png", flat_rows("bayer_grbg8"))
    assert (decode_compressed(png, "bayer_grbg8; png compressed ") == BGR).all()


def test_exif_turns_files_but_not_messages():
    jpeg = with_exif(encoded(".jpg", noise(16, 24, 3)))
    assert decode_compressed(jpeg, "jpeg").shape == (16, 24, 3)
    assert decode_file(jpeg).shape == (24, 16, 3)


@pytest.mark.parametrize(
    "data",
    [
        encoded(".png", noise(16, 16, 3)),
        encoded(".jpg", noise(16, 16, 3)),
        encoded(".jpg", noise(16, 16, 3), cv2.IMWRITE_JPEG_PROGRESSIVE, 1),
        with_exif(encoded(".jpg", noise(16, 16, 3)), trailer=encoded(".jpg", noise(8, 8))),
    ],
    ids=["png", "jpeg", "progressive", "thumbnail"],
)
def test_every_truncation_is_refused_and_padding_is_not(data, capfd):
    for length in range(8, len(data)):
        with pytest.raises(FrameError, match="truncated"):
            decode_compressed(data[:length], "")
    assert np.array_equal(decode_compressed(data + bytes(99), ""), decode_compressed(data, ""))
    assert capfd.readouterr().err == ""


def test_a_declared_huge_size_is_refused_before_allocation():
    jpeg = bytearray(encoded(".jpg", noise(8, 8)))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 20000, 30000)
    png = bytearray(encoded(".png", noise(8, 8)))
    struct.pack_into(">II", png, 16, 30000, 20000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    tracemalloc.start()
    for data in (jpeg, png):
        with pytest.raises(FrameError, match="30000x20000"):
            decode_compressed(data, "")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1e6


def test_compressed_refusals():
    with pytest.raises(FrameError, match="compressedDepth"):
        decode_compressed(bytes(12) + encoded(".png", noise(8, 8)), "32FC1; compressedDepth png")
    with pytest.raises(FrameError, match=r"'h264'.*neither JPEG nor PNG"):
        decode_compressed(b"\0\0\0\1gB", "h264")
    with pytest.raises(FrameError, match="floating-point"):
        decode_file(encoded(".tiff", np.ones((4, 4), np.float32)))


@seeded
@given(
    encoding=st.sampled_from(list(BLOCKS)) | st.text(max_size=8),
    size=st.tuples(*[st.integers(0, 6) | st.sampled_from([-1, 8193, 2**32 - 1])] * 2),
    step=st.integers(-1, 50),
    excess=st.integers(-1, 1),
    big_endian=st.booleans(),
)
def test_any_raw_message_decodes_or_is_refused(encoding, size, step, excess, big_endian):
    width, height = size
    rows = min(height, 6) * (3 if encoding in CHROMA else 2) // 2
    data = noise(max(0, rows * step + excess)).tobytes()
    with suppress(FrameError):
        image = decode_raw(data, width, height, step, encoding, big_endian)
        assert_is_frame(image)
        assert image.shape[:2] == (height, width)


@pytest.mark.parametrize("encoding", BLOCKS)
def test_tiny_frames_decode_or_are_refused(encoding):
    for width, height in [(1, 1), (1, 2), (2, 1), (2, 2), (3, 3)]:
        step = flat_rows(encoding).shape[1] // WIDTH * width
        with suppress(FrameError):
            image = decode_raw(bytes(step * height), width, height, step, encoding, False)
            assert image.shape[:2] == (height, width)


@seeded
@given(
    suffix=st.sampled_from([".jpg", ".png"]),
    damage=st.dictionaries(st.integers(0, 999), st.integers(0, 255), max_size=6),
    label=st.sampled_from(["bayer_rggb8; png", "x; compressed rgb8"]) | st.text(max_size=8),
)
def test_any_damaged_image_decodes_or_is_refused(suffix, damage, label):
    data = bytearray(encoded(suffix, noise(8, 8, 3)))
    for position, value in damage.items():
        data[position % len(data)] = value
    with suppress(FrameError):
        assert_is_frame(decode_compressed(data, label))


def through_cv_bridge(rows, encoding, wanted, big_endian=False):
    from cv_bridge import CvBridge
    from sensor_msgs.msg import Image

    message = Image(width=WIDTH, height=HEIGHT, step=rows.shape[1], encoding=encoding)
    message.data, message.is_bigendian = array.array("B", rows.tobytes()), int(big_endian)
    return CvBridge().imgmsg_to_cv2(message, wanted)


# PyPI's cv_bridge cannot convert bayer_grbg8, YUV or 16 bits.
@pytest.mark.cv_bridge
@pytest.mark.parametrize(
    "encoding",
    ["bgr8", "rgb8", "bgra8", "rgba8", "mono8", "bayer_rggb8", "bayer_bggr8", "bayer_gbrg8"],
)
def test_colours_match_cv_bridge(encoding):
    rows = noise(*flat_rows(encoding).shape)
    expected = through_cv_bridge(rows, encoding, "mono8" if encoding in GREY else "bgr8")
    assert np.array_equal(decode_raw(rows, WIDTH, HEIGHT, rows.shape[1], encoding, False), expected)


@pytest.mark.cv_bridge
@pytest.mark.parametrize("encoding", ["mono16", "bgr16"])
@pytest.mark.parametrize("big_endian", [False, True])
def test_byte_order_matches_cv_bridge(encoding, big_endian):
    rows = noise(*flat_rows(encoding).shape)
    expected = through_cv_bridge(rows, encoding, "passthrough", big_endian) / 257
    image = decode_raw(rows, WIDTH, HEIGHT, rows.shape[1], encoding, big_endian)
    assert np.array_equal(image, expected.round())
