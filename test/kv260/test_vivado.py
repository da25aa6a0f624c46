"""What can be known of the overlay's build without Vivado: it agrees with cores and drivers."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tiercel.executors.kv260.cores import CORES
from tiercel.executors.kv260.layout import WINDOW_BYTES

HERE = Path(__file__).parent
SCRIPTS = HERE.parents[1] / "hw" / "vivado"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlay")
    subprocess.run([sys.executable, "-m", "tiercel_hw", folder / "cores"], check=True)
    return folder


@pytest.fixture(scope="module")
def calls(folder):
    command = ["tclsh", HERE / "record_vivado.tcl", SCRIPTS / "platform.tcl"]
    lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    return lambda name: [line.split("\t")[1:] for line in lines if line.startswith(f"{name}\t")]


def test_every_port_of_every_core_is_connected_once(folder, calls):
    pins = Counter(sink for _, sink in calls("connect_bd_net"))
    pins.update(pin for pair in calls("connect_bd_intf_net") for pin in pair)
    assert set(pins.values()) == {1}
    assert {pin.split("/")[0] for pin in pins} == {call[-1] for call in calls("create_bd_cell")}
    for core in CORES:
        verilog = (folder / "cores" / f"{core.instance}.v").read_text()
        ports = re.search(rf"module {core.instance}\((.*?)\);", verilog, re.DOTALL)[1].split(",")
        interfaces = {f"{core.instance}/{port.strip().rsplit('_', 1)[0]}" for port in ports}
        assert interfaces == {pin for pin in pins if pin.startswith(f"{core.instance}/")}


def test_each_stream_meets_the_dma_that_its_driver_uses(calls):
    for core in CORES:
        for dma in core.dmas:
            name, buses = core.dma_instance(dma), calls("connect_bd_intf_net")
            assert [f"{name}/M_AXIS_MM2S", f"{core.instance}/s_axis_{dma.name}"] in buses
            back = [f"{core.instance}/m_axis_{dma.name}", f"{name}/S_AXIS_S2MM"]
            assert (back in buses) == dma.receives


def test_addresses_are_the_drivers_and_do_not_overlap(calls):
    assigned = {c[-1].split("/")[0]: int(c[3], 16) for c in calls("assign_bd_address")}
    for core in CORES:
        assert assigned[core.instance] == core.address
        assert all(assigned[core.dma_instance(d)] == core.dma_address(d) for d in core.dmas)
    assert len({address // WINDOW_BYTES for address in assigned.values()}) == len(assigned)


def test_the_dpu_asks_only_for_what_the_platform_offers(calls):
    offered = " ".join(c[1] for c in calls("set_property") if c[0].startswith("PFM."))
    link = (SCRIPTS / "link.cfg").read_text()
    assert re.findall(r"^sp=.*:(\w+)", link, re.MULTILINE) == re.findall(r"sptag (\w+)", offered)
    assert re.findall(r"^id=(\d)", link, re.MULTILINE) == re.findall(r"id (\d) is_default", offered)


def test_nothing_is_overwritten(folder, tmp_path):
    (tmp_path / "prj/Vitis").mkdir(parents=True)
    (tmp_path / "prj/Vitis/dpu_conf.vh").touch()
    for command, message in (
        ([sys.executable, "-m", "tiercel_hw", folder / "cores"], "not empty"),
        ([SCRIPTS / "build.sh", tmp_path, folder], "exists"),
        ([SCRIPTS / "build.sh", folder, tmp_path / "new"], "usage"),
    ):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode
        assert message in done.stderr
