"""What the KV260 adds to a node's diagnostics."""

from pathlib import Path

from tiercel.executors.kv260.board import opened_board
from tiercel.realtime.power import HWMON, EnergyMeter, find_power_sensor


class BoardFigures:
    """Cycles and energy are the whole board's, so they include other nodes that share it."""

    def __init__(self, executor: str, hwmon: Path = HWMON) -> None:
        self._board = opened_board(executor)
        self._cycles = self._board.cycles if self._board else 0
        sensor = find_power_sensor(hwmon) if executor != "kv260_sim" else None
        self._meter = EnergyMeter(sensor) if sensor else None

    def lap(self, frames: int) -> dict[str, float]:
        """The figures since the last lap, in which so many frames were done. Some may be absent."""
        figures: dict[str, float] = {}
        if self._board:
            before, self._cycles = self._cycles, self._board.cycles
            if frames:
                figures["core_cycles_per_frame"] = (self._cycles - before) / frames
        if self._meter and (used := self._meter.lap(frames)):
            figures["power_w"] = used.watts
            if used.millijoules_per_frame is not None:
                figures["energy_mj_per_frame"] = used.millijoules_per_frame
        return figures
