"""What a team of threads is told to do to one filter, and where that filter's arrays lie.

All filters lie in one float32 array. Each starts with the offset of each of its parts, so filters
of any shapes can be in one launch. A spectrum is (band, real or imaginary, column, channel), as
on the CPU, and a plane is (row, column).
"""

import enum
import struct
from typing import Any, NamedTuple

import numpy as np

from tiercel.executors.compile import rule
from tiercel.executors.teamwork import read, write

PAGE = 1024  # floats: filters are placed by the page, so that a float32 holds any address

# The task; the pages of the filter and of its scratch; a pose; a rate or a reach; four results.
JOB = struct.Struct("9f16x")
POSE, AMOUNT, RESULTS, JOB_FLOATS = 3, 8, 9, JOB.size // 4


class Task(enum.IntEnum):
    """The first three begin by taking a sample at the pose."""

    CENTRE = 0
    LOCATE = 1
    MEASURE = 2
    LEARN_POSITION = 3
    LEARN_COLOURS = 4
    LEARN_SHAPE = 5


class Part(enum.IntEnum):
    """The arrays of a filter. One that a filter has no use for is empty."""

    # Set by the host.
    SIZES = 0
    WARPS = enum.auto()
    DIRECTIONS = enum.auto()
    TAPER = enum.auto()
    BRIGHTNESS = enum.auto()
    ACROSS = enum.auto()
    DOWN = enum.auto()
    UP = enum.auto()
    BACK = enum.auto()
    SHARES = enum.auto()
    LABEL = enum.auto()
    KERNEL_SCALE = enum.auto()
    PRIOR = enum.auto()
    DISTANCES = enum.auto()
    COLOUR_WEIGHT = enum.auto()
    BOX_DOWN = enum.auto()
    BOX_ACROSS = enum.auto()
    # Learned.
    TEMPLATE = enum.auto()
    TEMPLATE_ENERGY = enum.auto()
    WEIGHTS = enum.auto()
    LEARNED_POWER = enum.auto()
    HISTOGRAMS = enum.auto()
    # Scratch: the latest sample, and room to work on it.
    PATCHES = enum.auto()
    MAGNITUDES = enum.auto()
    HEADINGS = enum.auto()
    VOTES = enum.auto()
    NORMS = enum.auto()
    FEATURES = enum.auto()
    HALFWAY = enum.auto()
    SAMPLE = enum.auto()
    SUMS = enum.auto()
    CROSS = enum.auto()
    POWER = enum.auto()
    ENERGY = enum.auto()
    SPECTRUM = enum.auto()
    PLANE = enum.auto()
    LIKELIHOOD = enum.auto()
    COLOUR_SCORES = enum.auto()
    COUNTS = enum.auto()
    BEST = enum.auto()
    SHIFT = enum.auto()


FIRST_SCRATCH = Part.PATCHES.value


class Sizes(NamedTuple):
    """Of a filter, as `Part.SIZES` holds them."""

    rows: int  # of cells in a patch
    columns: int
    patches: int
    bands: int  # of a spectrum
    half: int  # its columns
    depth: int  # its channels
    strands: int  # partial sums over those channels, for each frequency


class Job(NamedTuple):
    """One member's view of its team's job."""

    memory: Any
    member: int
    team: int
    state: int
    scratch: int
    sizes: Sizes


@rule
def open_job(memory: Any, member: int, team: int, state: int, scratch: int) -> Job:
    at = state + int(memory[state])
    sizes = Sizes(
        int(memory[at]),
        int(memory[at + 1]),
        int(memory[at + 2]),
        int(memory[at + 3]),
        int(memory[at + 4]),
        int(memory[at + 5]),
        int(memory[at + 6]),
    )
    return Job(memory, member, team, state, scratch, sizes)


@rule
def start(job: Job, part: Part) -> int:
    first = job.scratch if part.value >= FIRST_SCRATCH else job.state
    return first + int(read(job.memory, job.state + part.value))


@rule
def get(job: Job, at: int) -> np.float32:
    value: np.float32 = read(job.memory, at)
    return value


@rule
def put(job: Job, at: int, value: np.float32) -> None:
    write(job.memory, at, value)
