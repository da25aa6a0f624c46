"""A small RTSP server on loopback."""

import base64
import itertools
import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import av
import numpy as np

COLOR = (40, 120, 220)
PASSWORD = "hun@ter/2: #é"
SDP = "v=0\r\ns=Test\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


def h264_units():
    """The NAL units of one key frame."""
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt, codec.framerate = 64, 48, "yuv420p", 20
    codec.options = {"tune": "zerolatency", "threads": "1"}
    frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), COLOR, np.uint8), "bgr24")
    return re.split(b"\0?\0\0\1", bytes(codec.encode(frame)[0]))[1:]


class RtspSession(socketserver.StreamRequestHandler):
    """Enough of RTSP for one client: Basic login, then H.264 over the same connection."""

    def handle(self):
        with suppress(OSError):
            while request := b"".join(iter(self.header_line, b"")).decode():
                if self.answer(request) == "PLAY":
                    self.play()
                    return

    def header_line(self):
        line = self.rfile.readline()
        return line if line.strip() else b""

    def answer(self, request):
        method = request.split()[0]
        status, body = "200 OK", SDP if method == "DESCRIBE" else ""
        if base64.b64encode(f"admin:{PASSWORD}".encode()).decode() not in request:
            method, status, body = "", '401 Unauthorized\r\nWWW-Authenticate: Basic realm="a"', ""
        self.wfile.write(
            f"RTSP/1.0 {status}\r\n{re.search('CSeq: [0-9]+', request)[0]}\r\nSession: 1\r\n"
            f"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        return method

    def play(self):
        units, sequence = h264_units(), itertools.count()
        for index in itertools.count():
            if self.server.state == "stalled":
                self.rfile.read()
            if self.server.state != "playing":
                return
            for unit in units:
                kind = 96 | (unit is units[-1]) << 7
                packet = struct.pack(">BBHII", 0x80, kind, next(sequence), index * 4500, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            time.sleep(0.004)


@contextmanager
def rtsp_server():
    """Set `state` to playing, stalled or stopped."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), RtspSession) as server:
        server.daemon_threads, server.state = True, "playing"
        server.address = f"127.0.0.1:{server.server_address[1]}"
        server.url = f"rtsp://admin:{PASSWORD}@{server.address}/live"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.state = "stopped"
        server.shutdown()
