"""Procedural textures for the rendered scene: rich in corners, and never repeating."""

import cv2
import numpy as np

from tiercel.image import Image

Color = tuple[int, int, int]

PIXELS_PER_METRE = 240
INK: Color = (58, 46, 40)
PAPER: Color = (232, 240, 244)
ACCENTS: tuple[Color, ...] = (
    (83, 70, 38),
    (143, 157, 42),
    (106, 196, 233),
    (97, 162, 244),
    (81, 111, 231),
    (160, 110, 70),
)


class Canvas:
    """A surface to paint on. Lengths are metres from its top-left corner."""

    def __init__(self, rng: np.random.Generator, width: float, height: float, color: Color) -> None:
        self._rng, self.width, self.height = rng, width, height
        self.pixels: Image = np.empty((_pixels(height), _pixels(width), 3), np.uint8)
        self.rectangle(0, 0, width, height, color)

    def rectangle(self, x: float, y: float, width: float, height: float, color: Color) -> None:
        far_corner = _pixels(x + width), _pixels(y + height)
        cv2.rectangle(self.pixels, (_pixels(x), _pixels(y)), far_corner, color, cv2.FILLED)

    def disc(self, x: float, y: float, radius: float, color: Color) -> None:
        center = _pixels(x), _pixels(y)
        cv2.circle(self.pixels, center, _pixels(radius), color, cv2.FILLED, cv2.LINE_AA)

    def courses(self, length: float, height: float, color: Color, spread: float) -> None:
        """Lay bricks or planks of uneven length and tone; the canvas shows through as joints."""
        joint = 0.012
        for y in np.arange(0, self.height, height).tolist():
            x = -self._rng.uniform(0, length)
            while x < self.width:
                step = length * self._rng.uniform(0.6, 1.4)
                self.rectangle(x, y, step - joint, height - joint, self._toned(color, spread))
                x += step

    def mosaic(self, x: float, y: float, width: float, height: float, cell: float) -> None:
        """Fill an area with square cells, each with a shape in a second colour."""
        columns, rows = max(1, round(width / cell)), max(1, round(height / cell))
        across, down = width / columns, height / rows
        colors = (*ACCENTS, PAPER)
        for row, column in np.ndindex(rows, columns):
            left, top = x + column * across, y + row * down
            ground, figure = self._rng.choice(len(colors), 2, replace=False)
            self.rectangle(left, top, across, down, colors[ground])
            if self._rng.random() < 0.3:
                self.disc(left + across / 2, top + down / 2, 0.33 * cell, colors[figure])
            else:
                corners = self._rng.permutation([(0, 0), (1, 0), (1, 1), (0, 1)])[:3]
                triangle = (corners * (across, down) + (left, top)) * PIXELS_PER_METRE
                cv2.fillConvexPoly(self.pixels, triangle.round().astype(np.int32), colors[figure])

    def picture(self, x: float, y: float, width: float, height: float) -> None:
        self.rectangle(x, y, width, height, INK)
        self.rectangle(x + 0.03, y + 0.03, width - 0.06, height - 0.06, PAPER)
        self.mosaic(x + 0.09, y + 0.09, width - 0.18, height - 0.18, 0.2)

    def shelves(self, count: int) -> None:
        pitch = (self.height - 0.05) / count
        for shelf in range(count):
            top, x = 0.05 + shelf * pitch, 0.06
            self.rectangle(0.05, top, self.width - 0.1, pitch - 0.05, INK)
            while x < self.width - 0.16:
                thick, tall = self._rng.uniform(0.04, 0.1), pitch * self._rng.uniform(0.45, 0.8)
                if self._rng.random() < 0.85:
                    color = self._toned(ACCENTS[self._rng.integers(len(ACCENTS))], 0.2)
                    self.rectangle(x, top + pitch - 0.05 - tall, thick, tall, color)
                x += thick + 0.008

    def panels(self, color: Color) -> None:
        """Scatter lighter and darker plates, as on a machine's casing."""
        for _ in range(round(160 * self.width * self.height) + 3):
            x, y = self._rng.uniform(0, self.width), self._rng.uniform(0, self.height)
            width, height = self._rng.uniform(0.03, 0.13, 2)
            self.rectangle(x - width / 2, y - height / 2, width, height, self._toned(color, 0.4))

    def _toned(self, color: Color, spread: float) -> Color:
        gain = 1 + self._rng.uniform(-spread, spread)
        blue, green, red = (min(255, round(value * gain)) for value in color)
        return blue, green, red


def _pixels(metres: float) -> int:
    return round(metres * PIXELS_PER_METRE)


def floor(rng: np.random.Generator, width: float, depth: float) -> Image:
    """Wooden boards."""
    canvas = Canvas(rng, width, depth, (104, 130, 156))
    canvas.courses(0.7, 0.2, (150, 182, 208), 0.11)
    return canvas.pixels


def wall(rng: np.random.Generator, width: float, height: float) -> Image:
    """Pale brick, hung with pictures."""
    canvas = Canvas(rng, width, height, (186, 192, 196))
    canvas.courses(0.42, 0.17, (214, 220, 222), 0.06)
    canvas.rectangle(0, height - 0.14, width, 0.14, (104, 92, 78))
    x = rng.uniform(0.2, 0.4)
    while x + (across := rng.uniform(0.7, 1.2)) < width - 0.15:
        canvas.picture(x, height - rng.uniform(2.4, 2.6), across, rng.uniform(0.75, 1.05))
        x += across + rng.uniform(0.2, 0.4)
    return canvas.pixels


def pillar(rng: np.random.Generator, width: float, height: float) -> Image:
    """Red brick with a band of tiles."""
    canvas = Canvas(rng, width, height, (176, 184, 192))
    canvas.courses(0.24, 0.095, (92, 112, 172), 0.22)
    canvas.mosaic(0, height - 1.75, width, 0.3, 0.15)
    return canvas.pixels


def bookcase(rng: np.random.Generator, width: float, height: float) -> Image:
    """Shelves of books, seen from the front."""
    canvas = Canvas(rng, width, height, (96, 134, 172))
    canvas.shelves(max(1, round(height / 0.4)))
    return canvas.pixels


def wood(rng: np.random.Generator, width: float, height: float) -> Image:
    """Dark planks, for furniture."""
    canvas = Canvas(rng, width, height, (70, 100, 132))
    canvas.courses(0.8, 0.12, (96, 134, 172), 0.08)
    return canvas.pixels


def casing(rng: np.random.Generator, width: float, height: float, color: Color) -> Image:
    """A robot's plated shell."""
    canvas = Canvas(rng, width, height, color)
    canvas.panels(color)
    return canvas.pixels


def face(rng: np.random.Generator, width: float, height: float, color: Color) -> Image:
    """A casing with a visor and two eyes."""
    canvas = Canvas(rng, width, height, color)
    canvas.panels(color)
    visor = min(0.14, 0.64 * height)
    canvas.rectangle(0.12 * width, 0.18 * height, 0.76 * width, visor, INK)
    for x in (0.33 * width, 0.67 * width):
        canvas.disc(x, 0.18 * height + visor / 2, 0.3 * visor, (255, 244, 170))
    return canvas.pixels
