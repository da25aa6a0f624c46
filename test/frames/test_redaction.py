import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiercel.frames.redaction import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://admin:pw@cam:554/live", "rtsp://***@cam:554/live"),
        ("rtsp://admin:p@s/s:w?d#@cam/live", "rtsp://***@cam/live"),
        ("rtsp://admin:554/x@[::1]/live", "rtsp://***@[::1]/live"),
        ("rtsp://admin:two words@cam/live", "rtsp://***@cam/live"),
        ("rtsp://token@cam", "rtsp://***@cam"),
        ("rtsp://cam/live?user=a&Password=b/c&n=1", "rtsp://cam/live?user=a&Password=***&n=1"),
        ("rtsp://cam/live?access_token=b", "rtsp://cam/live?access_token=***"),
        ("rtsp://cam/user=a_password=b_channel=1", "rtsp://cam/user=a_password=***"),
        ("rtsp://cam/live?pwd=a@b", "rtsp://***"),
        ("no 'rtsp://a:b@one/x' or http://c:d@two", "no 'rtsp://***@one/x' or http://***@two"),
        ("rtsp://cam/x?pwd=b: timed out", "rtsp://cam/x?pwd=*** timed out"),
    ],
)
def test_credentials_are_hidden(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text", ["", "0", "rtsp://cam:554/live?channel=1", "/data/me@home/key=1.mp4", "rtsp://[::1]/a"]
)
def test_the_rest_is_untouched(text):
    assert redact(text) == text


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"Z@/:?#&=%1", "://", "pwd="]), min_size=1).map("".join))
def test_no_part_of_any_password_shows(password):
    assert "Z" not in redact(f"cannot open rtsp://admin:{password}@cam/live: refused")
