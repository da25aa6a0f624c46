import itertools
import re
import subprocess
import sys
import threading
import time
import traceback

import cv2
import numpy as np
import pytest

from frames.rtsp_server import COLOR, PASSWORD, rtsp_server
from tiercel.cli.playback import playback
from tiercel.errors import SourceError
from tiercel.frames import frame_source, reader, rtsp
from tiercel.frames.sources import open_source


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("TIERCEL_RTSP_USER", raising=False)
    monkeypatch.delenv("TIERCEL_RTSP_PASSWORD", raising=False)
    with rtsp_server() as server:
        yield server


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_rtsp_keeps_only_the_newest_frame(server):
    with open_source(server.url) as source:
        assert source.name == f"rtsp://***@{server.address}/live"
        assert (source.live, source.length, source.rate) == (True, None, 20)
        wait_until(lambda: source.dropped >= 5)
        frame = next(iter(source))
    assert 5 <= frame.index <= source.dropped
    assert frame.time > 0
    assert np.abs(frame.image.astype(int) - COLOR).max() <= 4


@pytest.mark.parametrize("login", ["", "admin@", "admin:hun%40ter%2F2%3A%20%23%C3%A9@"])
def test_other_ways_to_log_in(server, monkeypatch, login):
    if "%" not in login:
        monkeypatch.setenv("TIERCEL_RTSP_USER", "other" if login else "admin")
        monkeypatch.setenv("TIERCEL_RTSP_PASSWORD", PASSWORD)
    with open_source(f"RTSP://{login}{server.address}/live?mail=a@127.0.0.1") as source:
        assert next(iter(source)).image.shape == (48, 64, 3)


@pytest.mark.parametrize(("state", "cause"), [("stopped", "ended"), ("stalled", "no answer")])
def test_rtsp_reconnects(server, monkeypatch, capfd, state, cause):
    monkeypatch.setattr(rtsp, "TIMEOUT_SECONDS", 1.0)
    notes = []

    def recover(note):
        notes.append(note)
        server.state = "playing"

    with open_source(server.url, on_skip=recover) as source:
        server.state = state
        before = list(itertools.takewhile(lambda _: not notes, source))[-1]
        after = list(itertools.islice(source, 3))[-1]
    assert after.index > before.index
    assert after.time >= before.time + reader.FIRST_RETRY_SECONDS
    assert re.fullmatch(rf"rtsp://\*\*\*@{server.address}/live: .*{cause}.* in 0.25 s", notes[0])
    assert capfd.readouterr().err == ""


def test_a_commands_duration_ends_a_camera_that_fell_silent(server):
    with open_source(server.url) as source:
        server.state = "stalled"
        with playback(source, 0.5, "reading", "cpu", "nowhere") as frames:
            assert all(frame.time < 0.5 for frame in frames)


def test_close_from_another_thread_ends_a_stalled_stream(server, monkeypatch):
    monkeypatch.setattr(rtsp, "TIMEOUT_SECONDS", 3.0)
    notes = []
    source = open_source(server.url, on_skip=notes.append)
    server.state = "stalled"
    closer = threading.Timer(0.1, source.close)
    closer.start()
    assert list(source)
    closer.join()
    assert notes == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rtsp://admin:secret@{}/live", "refused the login"),
        ("rtsp://admin:a@secret/secret: secret@{}/live", "refused the login"),
        ("rtsp://{}/live?user=admin&password=secret", "refused the login"),
        ("http://admin:secret@{}/live", "only rtsp"),
        ("rtsp:/admin:secret@{}/live", "no such file"),
        ("admin:secret@{}/live", "no such file"),
    ],
)
def test_failures_show_no_password(server, capfd, url, cause):
    with pytest.raises(SourceError, match=cause) as caught:
        open_source(url.format(server.address))
    assert (caught.value.__cause__, caught.value.__context__) == (None, None)
    shown = "".join(traceback.format_exception(caught.value)) + capfd.readouterr().err
    assert "secret" not in shown
    assert server.address in shown


def test_a_camera_that_is_off(server):
    server.shutdown()
    server.socket.shutdown(2)  # still bound, so that no other program can take the port
    with pytest.raises(SourceError, match=r"\*\*\*@.*Connection refused") as caught:
        open_source(server.url)
    assert "hun" not in "".join(traceback.format_exception(caught.value))


@pytest.fixture
def camera(monkeypatch):
    class Capture:
        """Stands in for OpenCV's capture of a camera that can be unplugged."""

        attached, open_count, number = True, 0, None

        def __init__(self, number):
            Capture.number = number
            Capture.open_count += 1

        def isOpened(self):  # noqa: N802
            return self.attached

        def get(self, _):
            return 15.0

        def read(self):
            time.sleep(0.002)
            return self.attached, np.full((4, 6, 3), COLOR, np.uint8)

        def release(self):
            Capture.open_count -= 1

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    return Capture


def test_ways_to_name_a_camera(camera, tmp_path):
    (tmp_path / "by-id").symlink_to("/dev/video72")
    for name in ("72", "/dev/video72", str(tmp_path / "by-id")):
        with open_source(name) as source:
            assert (source.name, source.live, source.rate) == ("camera 72", True, 15)
            assert (next(iter(source)).image == COLOR).all()
        assert camera.number == 72
        wait_until(lambda: camera.open_count == 0)


def test_a_missing_camera(camera):
    camera.attached = False
    with pytest.raises(SourceError, match="camera 0: cannot open it; check that it is attached"):
        open_source("0")


def test_a_live_source_with_no_frame_times_out(camera, monkeypatch):
    monkeypatch.setattr(frame_source, "FIRST_LIVE_FRAME_SECONDS", 0.05)
    monkeypatch.setattr(camera, "read", lambda _: time.sleep(0.3) or (False, None))
    with pytest.raises(SourceError, match="no usable frame"):
        open_source("0")


def test_retries_back_off_and_start_afresh(camera, monkeypatch):
    monkeypatch.setattr(reader, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(reader, "LAST_RETRY_SECONDS", 0.04)
    delays = []

    def plug_in_late(note):
        delays.append(note.rpartition("retrying in ")[2])
        camera.attached = len(delays) >= 4

    with open_source("0", on_skip=plug_in_late) as source:
        camera.attached = False
        for _ in source:
            camera.attached = False
            if "0.01 s" in delays[1:]:
                break
    assert delays[:4] == ["0.01 s", "0.02 s", "0.04 s", "0.04 s"]


def test_a_file_gives_each_camera_its_own_login(server, monkeypatch, tmp_path):
    logins = tmp_path / "logins"
    monkeypatch.setenv("TIERCEL_RTSP_LOGINS", str(logins))
    others = "127.0.0.1 admin wrong\r\n\r\n# yard\r\n"
    logins.write_bytes(f"\ufeff{others}{server.address}\tadmin  {PASSWORD} \r\n".encode())
    open_source(f"rtsp://{server.address}/live").close()
    assert rtsp._with_credentials("rtsp://127.0.0.1/a") == "rtsp://admin:wrong@127.0.0.1/a"
    assert "wrong" not in rtsp._with_credentials("rtsp://viewer@127.0.0.1/a")

    for text, cause in ((others, "refused the login"), ("\nadmin secret", "line 2 of")):
        logins.write_text(text)
        with pytest.raises(SourceError, match=cause) as refusal:
            open_source(f"rtsp://{server.address}/live")
        assert "secret" not in str(refusal.value)


def test_python_does_not_exit_under_a_stalled_camera(server):
    code = (
        "import atexit, sys, threading; atexit.register(lambda: print(threading.active_count()))\n"
        "from tiercel.frames import rtsp, sources; rtsp.TIMEOUT_SECONDS = 2.0\n"
        "source = sources.open_source(sys.argv[1]); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, server.url], **pipes) as child:
        child.stdout.readline()
        server.state = "stalled"
        time.sleep(0.3)
        assert child.communicate(b"\n")[0] == b"1\n"
    assert child.returncode == 0
