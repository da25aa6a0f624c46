"""Transform, compare and blend spectra, by a team, with the matrices that the CPU uses.

Each rule ends with a barrier, so that the next may read what it wrote.
"""

import numpy as np

from tiercel.executors.compile import rule
from tiercel.executors.teamwork import barrier, cos_sin, split
from tiercel.tracking.cuda.job import Job, Part, get, put, start
from tiercel.tracking.grid import signed
from tiercel.tracking.spectra import blended, products

_ZERO = np.float32(0)


@rule
def multiply(job: Job, parts: tuple[Part, Part, Part], shape: tuple[int, int, int, int]) -> None:
    """The last part is the first (rows, depth) times the second (count, depth, width)."""
    matrix, stack, results = start(job, parts[0]), start(job, parts[1]), start(job, parts[2])
    count, rows, depth, width = shape
    groups = (rows + 3) // 4  # of four rows, which share each value read from the stack
    for item in range(job.member, count * groups * width, job.team):
        line, column = split(item, width)
        index, group = split(line, groups)
        row = min(4 * group, rows - 4)
        left, right = matrix + row * depth, stack + index * depth * width + column
        a = b = c = d = _ZERO
        for k in range(depth):
            value = get(job, right + k * width)
            a += value * get(job, left + k)
            b += value * get(job, left + depth + k)
            c += value * get(job, left + 2 * depth + k)
            d += value * get(job, left + 3 * depth + k)
        at = results + (index * rows + row) * width + column
        put(job, at, a)
        put(job, at + width, b)
        put(job, at + 2 * width, c)
        put(job, at + 3 * width, d)
    barrier()


@rule
def forward(job: Job, plane: Part, spectrum: Part, channels: int) -> None:
    rows, columns, half = job.sizes.rows, job.sizes.columns, job.sizes.half
    multiply(job, (Part.ACROSS, plane, Part.HALFWAY), (rows, 2 * half, columns, channels))
    multiply(job, (Part.DOWN, Part.HALFWAY, spectrum), (1, 2 * rows, 2 * rows, half * channels))


@rule
def inverse(job: Job, spectrum: Part) -> None:
    """Into `PLANE`."""
    rows, columns, half = job.sizes.rows, job.sizes.columns, job.sizes.half
    multiply(job, (Part.UP, spectrum, Part.HALFWAY), (1, 2 * rows, 2 * rows, half))
    multiply(job, (Part.BACK, Part.HALFWAY, Part.PLANE), (rows, columns, 2 * half, 1))


@rule
def real_at(job: Job, frequency: int) -> int:
    """Where its real part is in a spectrum of one channel. The imaginary is `half` further."""
    return frequency + split(frequency, job.sizes.half)[0] * job.sizes.half


@rule
def correlate(job: Job) -> None:
    """From `FEATURES`: `SAMPLE`, its product with the template, its power and its energy."""
    sizes = job.sizes
    if sizes.patches > 1:
        shape = 1, 2 * sizes.bands, sizes.patches, sizes.depth
        multiply(job, (Part.ACROSS, Part.FEATURES, Part.SAMPLE), shape)
    else:
        forward(job, Part.FEATURES, Part.SAMPLE, sizes.depth)
    sample, template = start(job, Part.SAMPLE), start(job, Part.TEMPLATE)
    sums, gap = start(job, Part.SUMS), sizes.half * sizes.depth
    for item in range(job.member, sizes.bands * sizes.half * sizes.strands, job.team):
        frequency, strand = split(item, sizes.strands)
        first = real_at(job, frequency) * sizes.depth
        real = imaginary = energy = _ZERO
        for at in range(first + strand, first + sizes.depth, sizes.strands):
            a, b = get(job, sample + at), get(job, sample + at + gap)
            terms = products(a, b, get(job, template + at), get(job, template + at + gap))
            real, imaginary, energy = real + terms[0], imaginary + terms[1], energy + terms[2]
        put(job, sums + 3 * item, real)
        put(job, sums + 3 * item + 1, imaginary)
        put(job, sums + 3 * item + 2, energy)
    barrier()
    cross, power = start(job, Part.CROSS), start(job, Part.POWER)
    for frequency in range(job.member, sizes.bands * sizes.half, job.team):
        at = real_at(job, frequency)
        put(job, cross + at, _joined(job, frequency, 0))
        put(job, cross + at + sizes.half, _joined(job, frequency, 1))
        put(job, power + at, _joined(job, frequency, 2))
        put(job, power + at + sizes.half, _ZERO)
    barrier()
    _energies(job, Part.POWER, Part.ENERGY)


@rule
def blend(job: Job, rate: np.float32) -> None:
    """Move the template towards the sample, shifted by `SHIFT`, and renew its energy."""
    sizes, shift = job.sizes, start(job, Part.SHIFT)
    sample, template = start(job, Part.SAMPLE), start(job, Part.TEMPLATE)
    sums, gap = start(job, Part.SUMS), sizes.half * sizes.depth
    length = sizes.patches if sizes.patches > 1 else sizes.rows
    down = get(job, shift) / np.float32(length)
    across = get(job, shift + 1) / np.float32(sizes.columns)
    keep = np.float32(1) - rate
    for item in range(job.member, sizes.bands * sizes.half * sizes.strands, job.team):
        frequency, strand = split(item, sizes.strands)
        band, column = split(frequency, sizes.half)
        cos, sin = cos_sin(np.float32(signed(band, length)) * down + np.float32(column) * across)
        first, energy = real_at(job, frequency) * sizes.depth, _ZERO
        for at in range(first + strand, first + sizes.depth, sizes.strands):
            new = get(job, sample + at), get(job, sample + at + gap)
            old = get(job, template + at), get(job, template + at + gap)
            c, d = blended(old, keep, new, (cos * rate, sin * rate))
            put(job, template + at, c)
            put(job, template + at + gap, d)
            energy += c * c + d * d
        put(job, sums + 3 * item, energy)
    barrier()
    spectrum = start(job, Part.SPECTRUM)
    for frequency in range(job.member, sizes.bands * sizes.half, job.team):
        put(job, spectrum + real_at(job, frequency), _joined(job, frequency, 0))
    barrier()
    _energies(job, Part.SPECTRUM, Part.TEMPLATE_ENERGY)


@rule
def _joined(job: Job, frequency: int, term: int) -> np.float32:
    at, total = start(job, Part.SUMS) + 3 * frequency * job.sizes.strands + term, _ZERO
    for strand in range(job.sizes.strands):
        total += get(job, at + 3 * strand)
    return total


@rule
def _energies(job: Job, power: Part, energies: Part) -> None:
    """One for each band. Only a plane's are used."""
    first, shares, half = start(job, power), start(job, Part.SHARES), job.sizes.half
    for band in range(job.member, job.sizes.bands, job.team):
        total = _ZERO
        for column in range(half):
            total += get(job, first + 2 * band * half + column) * get(job, shares + column)
        put(job, start(job, energies) + band, total)
    barrier()
