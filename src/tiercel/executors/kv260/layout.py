"""How a core is described: to its hardware, its driver, the simulator and the Vivado scripts."""

from dataclasses import dataclass
from enum import IntEnum

CLOCK_HZ = 300_000_000
BEAT_BYTES = 16
LENGTH_BITS = 26  # of a DMA's byte count: the most that it can be built with
MAX_TRANSFER_BYTES = (1 << LENGTH_BITS) - BEAT_BYTES

BASE_ADDRESS = 0xA000_0000  # where the processor's M_AXI_HPM0_FPD port begins
WINDOW_BYTES = 0x1000  # of each core and each DMA
SLOT_BYTES = 0x10_0000  # a core, then its DMAs
REGISTER_ADDRESS_BITS = 8
FIRST_OWN_REGISTER = 0x20

START, RESET = 1, 2  # written to CONTROL
BUSY = 1  # read from STATUS


class Common(IntEnum):
    """The offsets of the registers that every core has."""

    ID = 0x00
    VERSION = 0x04
    CONTROL = 0x08
    STATUS = 0x0C
    CYCLES = 0x10  # from the last start until the last beat of that job had left


@dataclass(frozen=True)
class Register:
    """A setting that the driver writes before a job or, if a `result`, reads after it."""

    name: str
    bits: int = 32
    result: bool = False


@dataclass(frozen=True)
class Dma:
    """A stream from memory into the core and, if it `receives`, one back."""

    name: str
    receives: bool = True


@dataclass(frozen=True)
class CoreLayout:
    """`version` rises with every change that a driver must know of."""

    name: str
    slot: int
    version: int
    dmas: tuple[Dma, ...]
    registers: tuple[Register, ...] = ()

    @property
    def id(self) -> int:
        """The first four letters of the name, in ASCII."""
        return int.from_bytes(self.name[:4].encode(), "big")

    @property
    def instance(self) -> str:
        """The name of the Verilog module, and of its cell in the block design."""
        return f"tiercel_{self.name}"

    @property
    def address(self) -> int:
        return BASE_ADDRESS + self.slot * SLOT_BYTES

    def dma_instance(self, dma: Dma) -> str:
        return f"{self.name}_{dma.name}_dma"

    def dma_address(self, dma: Dma) -> int:
        return self.address + (1 + self.dmas.index(dma)) * WINDOW_BYTES

    def offset(self, register: str) -> int:
        return FIRST_OWN_REGISTER + 4 * [each.name for each in self.registers].index(register)

    def words(self, settings: dict[str, int]) -> dict[int, int]:
        """The value for each offset. Every setting is needed, as the last job's may linger."""
        bits = {each.name: each.bits for each in self.registers if not each.result}
        if settings.keys() != bits.keys():
            raise ValueError(f"the {self.name} core takes {list(bits)}, not {list(settings)}")
        for name, value in settings.items():
            if not 0 <= value < 1 << bits[name]:
                raise ValueError(f"{value} does not fit the {bits[name]} bits of {name}")
        return {self.offset(name): int(value) for name, value in settings.items()}
