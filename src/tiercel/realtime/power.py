"""Power and energy from the KV260's INA260, which sees the whole module, not the fabric alone."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

HWMON = Path("/sys/class/hwmon")


class Consumption(NamedTuple):
    """Over an interval. With no frame in it there is no energy per frame."""

    watts: float
    millijoules_per_frame: float | None


def find_power_sensor(hwmon: Path = HWMON) -> Path | None:
    """The file that holds microwatts. Its folder's number differs from boot to boot."""
    for sensor in sorted(hwmon.glob("hwmon*/power1_input")):
        if sensor.with_name("name").read_text().startswith("ina260"):
            return sensor
    return None


class EnergyMeter:
    """Averages the readings of an interval. Each crosses a slow bus, so no frame should wait."""

    def __init__(self, sensor: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._sensor, self._clock = sensor, clock
        self._began = clock()
        self._watts: list[float] = []

    def sample(self) -> None:
        """A reading that the bus loses is left out."""
        with contextlib.suppress(OSError):
            self._watts.append(int(self._sensor.read_text()) / 1e6)

    def lap(self, frames: int) -> Consumption | None:
        """End the interval, in which so many frames were done, and begin the next."""
        self.sample()
        began, self._began = self._began, self._clock()
        readings, self._watts = self._watts, []
        if not readings:
            return None
        watts = sum(readings) / len(readings)
        return Consumption(watts, 1e3 * watts * (self._began - began) / frames if frames else None)
