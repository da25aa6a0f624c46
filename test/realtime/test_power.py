import pytest

from tiercel.evaluation import kv260_bench
from tiercel.executors.kv260.figures import BoardFigures
from tiercel.realtime.power import EnergyMeter, find_power_sensor


def add_sensor(hwmon, index, name, microwatts):
    folder = hwmon / f"hwmon{index}"
    folder.mkdir()
    (folder / "name").write_text(f"{name}\n")
    (folder / "power1_input").write_text(f"{microwatts}\n")
    return folder / "power1_input"


@pytest.fixture
def sensor(tmp_path):
    add_sensor(tmp_path, 0, "amdgpu", 90_000_000)
    return add_sensor(tmp_path, 3, "ina260_u14", 4_000_000)


def test_without_the_sensor_there_is_no_figure(tmp_path):
    add_sensor(tmp_path, 0, "amdgpu", 90_000_000)
    assert find_power_sensor(tmp_path) is None
    assert find_power_sensor(tmp_path / "absent") is None
    assert BoardFigures("cpu", tmp_path).lap(30) == {}


def test_energy_is_mean_power_by_time_over_frames(sensor, tmp_path):
    assert find_power_sensor(tmp_path) == sensor
    meter = EnergyMeter(sensor, iter([10.0, 12.0, 13.0, 14.0]).__next__)
    meter.sample()
    sensor.write_text("6000000\n")
    assert meter.lap(50) == (5.0, 200.0)
    assert meter.lap(0) == (6.0, None)
    sensor.unlink()
    assert meter.lap(50) is None


def test_diagnostics_have_energy_only_with_frames(sensor, tmp_path):
    figures = BoardFigures("cpu", tmp_path)
    assert figures.lap(0) == {"power_w": 4.0}
    assert figures.lap(3).keys() == {"power_w", "energy_mj_per_frame"}


@pytest.mark.slow
def test_the_benchmark_measures_each_algorithm(sensor):
    rows = kv260_bench.energy(sensor, ["cpu"], 0.1).rows
    assert [row[:3] for row in rows] == [(n, "cpu", 4.0) for n in ("mixture", "KCF", "initializer")]
    assert all(row[3] > 0 for row in rows)
