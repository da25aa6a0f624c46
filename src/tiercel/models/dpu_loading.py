"""Put programs on a KV260's DPU, or under `kv260_sim` on the exact reference in its place."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tiercel.errors import ExecutorError
from tiercel.executors.agreement import Tolerance, check_against_cpu
from tiercel.executors.kv260.board import open_board
from tiercel.executors.kv260.dpu import Dpu, Maps
from tiercel.executors.kv260.dpu_vart import Vart, VartRunner
from tiercel.models.dpu_program import Program
from tiercel.models.dpu_reference import integer_layer
from tiercel.models.errors import ModelError
from tiercel.settings import user_path

# In steps of an output. No board has confirmed the reference's rounding, so a little is let pass.
_ROUNDING = Tolerance(absolute=4, outliers=0.05)
_TRIAL_GRAIN = 8


class ReferenceRunner:
    """A `Runner` that computes a DPU's integers on the CPU."""

    def __init__(self, program: Program) -> None:
        self.ports = program.ports
        self._layers = [(layer, integer_layer(layer, program.form)) for layer in program.layers]
        self._last_readers = {name: layer for layer in program.layers for name in layer.inputs}

    def execute(self, inputs: Maps) -> Maps:
        maps = dict(inputs)
        for layer, function in self._layers:
            maps[layer.name] = function(*(maps[name] for name in layer.inputs))
            for name in set(layer.inputs).difference(self.ports.outputs):
                if self._last_readers[name] is layer:
                    del maps[name]
        return {name: maps[name] for name in self.ports.outputs}


def folder_of(setting: str, executor: str) -> Path:
    if not setting:
        raise ModelError(
            f"{executor} needs the network in the DPU's form: make a folder with "
            "`tiercel model export-dpu`, follow its README, and set dpu_folder to it"
        )
    return user_path(setting)


def load_programs(programs: Sequence[Program], executor: str, dpu_folder: str) -> list[Dpu]:
    if executor == "kv260_sim":
        return [_reference(program) for program in programs]
    folder = folder_of(dpu_folder, executor)
    vart = Vart(open_board(executor).xclbin)
    return [_compiled(vart, each, folder / f"{each.name}.xmodel") for each in programs]


def _reference(program: Program) -> Dpu:
    return Dpu(ReferenceRunner(program), program.ports, program.name)


def _compiled(vart: Vart, program: Program, path: Path) -> Dpu:
    try:
        runner = VartRunner(vart, path, *program.ports, program.tag)
        dpu = Dpu(runner, program.ports, "it")
    except ExecutorError as error:
        raise ModelError(
            f"cannot load {path}: {error}. Export this model with `tiercel model export-dpu`, "
            "and compile it as that folder's README says"
        ) from None
    both, maps = {"kv260": dpu, "cpu": _reference(program)}, _trial_maps(program)
    tolerances = dict.fromkeys(program.outputs, _ROUNDING)
    check_against_cpu(str(path), "kv260", lambda name: both[name].run(maps), tolerances)
    return dpu


def _trial_maps(program: Program) -> Maps:
    """Squares of random values."""
    random, maps = np.random.default_rng(0), {}
    for name, (height, width, channels) in program.inputs.items():
        rows, columns = (np.arange(side) // _TRIAL_GRAIN for side in (height, width))
        squares = random.integers(-64, 64, (rows[-1] + 1, columns[-1] + 1, channels), np.int8)
        maps[name] = squares[rows][:, columns]
    return maps
