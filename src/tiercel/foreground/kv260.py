"""The mixture model on the KV260's fabric. Its state stays in DMA memory, unread by the CPU.

A frame goes in bands, and one band is copied while the core works on another. A band's new state
goes to a spare buffer, so that a job which stalls can be run again, and its old one is the next
spare.
"""

import numpy as np

from tiercel.executors.kv260.board import Board
from tiercel.executors.kv260.cores import MIXTURE
from tiercel.foreground.kv260_format import GROUP, fixed_point, state_words, stream_settings
from tiercel.foreground.mixture import frame_constants
from tiercel.foreground.pixel_rule import Constants
from tiercel.foreground.settings import MixtureSettings
from tiercel.image import Image

BAND = 2**18  # pixels at most: 2.7 ms of the core's time, beside which starting a job is cheap


class Kv260Mixture:
    """The state of every pixel of one frame size."""

    def __init__(self, board: Board, shape: tuple[int, ...]) -> None:
        self._driver, self._shape = board.driver(MIXTURE), shape
        self._pixels, self._channels = shape[0] * shape[1], 3 if len(shape) == 3 else 1
        bands = -(-self._pixels // BAND)
        self._band = -(-self._pixels // (bands * GROUP)) * GROUP
        words = self._band * state_words(self._channels)
        self._spare, *self._states = (
            board.allocate((words,), np.uint16, cached=False) for _ in range(bands + 1)
        )
        self._ways_in, self._ways_out = (
            [board.allocate((self._band * self._channels,), np.uint8) for _ in range(2)]
            for _ in range(2)
        )
        self._fresh = True

    @property
    def nbytes(self) -> int:
        return int(self._spare.nbytes * (len(self._states) + 1))

    def clear(self) -> None:
        self._fresh = True

    def update(self, frame: Image, constants: Constants) -> Image:
        mask = self._run(frame.reshape(-1), constants)
        self._fresh = False
        return mask.reshape(self._shape[:2])

    def background(self, background_ratio: float) -> Image:
        frozen = frame_constants(MixtureSettings(background_ratio=background_ratio), 0, 0)
        return self._run(None, frozen).reshape(self._shape)

    def _run(self, levels: Image | None, constants: Constants) -> Image:
        """The mask or, without a frame's `levels`, the background."""
        depth = self._channels if levels is None else 1
        taken, given = self._band * self._channels, self._band * depth
        settings = fixed_point(constants) | {"fresh": self._fresh}
        settings |= stream_settings(self._band, self._channels, levels is None)
        picture = np.empty((len(self._states), given), np.uint8)
        bands = range(len(self._states))

        def fill(band: int) -> None:
            if levels is not None and band in bands:
                part = levels[band * taken : (band + 1) * taken]
                self._ways_in[band % 2][: len(part)] = part

        def collect(band: int) -> None:
            if band in bands:
                picture[band] = self._ways_out[band % 2][:given]

        fill(0)
        for band in bands:
            job = self._driver.start(
                {"frame": self._ways_in[band % 2], "state": self._states[band]},
                {"frame": self._ways_out[band % 2][:given], "state": self._spare},
                **settings,
            )
            collect(band - 1)
            fill(band + 1)
            job.wait()  # first, so that a band whose job fails keeps its old state
            self._states[band], self._spare = self._spare, self._states[band]
        collect(bands[-1])
        return picture.reshape(-1)[: self._pixels * depth]
