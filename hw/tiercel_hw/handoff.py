"""The layout in the forms that other tools read."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tiercel.executors.kv260.layout import CLOCK_HZ, LENGTH_BITS, WINDOW_BYTES, CoreLayout, Dma
from tiercel_hw.streams import BEAT_BITS

DMA_IP = "xilinx.com:ip:axi_dma:7.1"
PROCESSOR_PORT = "M_AXI_HPM0_FPD"


def dma_parameters(dma: Dma) -> dict[str, int]:
    """For Vivado to build each DMA with, and for pynq to drive it by."""
    sides = ("mm2s", "s2mm") if dma.receives else ("mm2s",)
    return {
        "c_include_sg": 0,
        "c_sg_length_width": LENGTH_BITS,
        "c_include_mm2s": 1,
        "c_include_s2mm": int(dma.receives),
        "c_addr_width": 40,  # half of the board's memory lies above 32 bits
        **{f"c_m_axi_{side}_data_width": BEAT_BITS for side in sides},
        "c_m_axis_mm2s_tdata_width": BEAT_BITS,  # the other side's follows the core
        **{f"c_{side}_burst_size": 64 for side in sides},
        # Store and forward, so that a core which waits does not hold the port that all DMAs share.
        **{f"c_include_{side}_sf": 1 for side in sides},
    }


def to_tcl(layouts: Sequence[CoreLayout]) -> str:
    """The variables of hw/vivado/platform.tcl."""
    lines = [f"set clock_mhz {CLOCK_HZ // 10**6}", f"set window_bytes {WINDOW_BYTES:#x}"]
    for layout in layouts:
        lines.append(f"dict set cores {layout.instance} {layout.address:#x}")
        for dma in layout.dmas:
            settings = " ".join(f"{key} {value}" for key, value in dma_parameters(dma).items())
            lines.append(
                f"lappend dmas {layout.dma_instance(dma)} {layout.dma_address(dma):#x} "
                f"{layout.instance} {dma.name} {{{settings}}}"
            )
    return "\n".join(lines) + "\n"


def to_hwh(layouts: Sequence[CoreLayout]) -> str:
    """The hardware hand-off file that Vivado would write, as far as pynq reads it."""
    system = Element("EDKSYSTEM")
    SubElement(system, "SYSTEMINFO", ARCH="zynquplus", NAME="tiercel")
    SubElement(system, "EXTERNALPORTS")
    SubElement(system, "EXTERNALINTERFACES")
    modules = SubElement(system, "MODULES")

    clocks = {f"PSU__FPGA_PL{n}_ENABLE": 0 for n in range(4)}
    clocks |= {f"PSU__CRL_APB__PL{n}_REF_CTRL__DIVISOR{d}": 1 for n in range(4) for d in (0, 1)}
    processor = _module(modules, "ps", "xilinx.com:ip:zynq_ultra_ps_e:3.4", clocks, "MASTER")
    processor.set("IS_PL", "FALSE")
    memory_map = SubElement(processor, "MEMORYMAP")

    def add(name: str, ip: str, parameters: Mapping[str, int], address: int) -> None:
        _module(modules, name, ip, parameters, "SLAVE")
        SubElement(
            memory_map,
            "MEMRANGE",
            INSTANCE=name,
            ADDRESSBLOCK="Reg",
            MEMTYPE="REGISTER",
            BASENAME="C_BASEADDR",
            BASEVALUE=hex(address),
            HIGHNAME="C_HIGHADDR",
            HIGHVALUE=hex(address + WINDOW_BYTES - 1),
            MASTERBUSINTERFACE=PROCESSOR_PORT,
            SLAVEBUSINTERFACE="s_axi",
        )

    for layout in layouts:
        add(layout.instance, f"xilinx.com:module_ref:{layout.instance}:1.0", {}, layout.address)
        for dma in layout.dmas:
            add(layout.dma_instance(dma), DMA_IP, dma_parameters(dma), layout.dma_address(dma))
    indent(system)
    return tostring(system, encoding="unicode")


def _module(
    modules: Element, name: str, ip: str, parameters: Mapping[str, int], role: str
) -> Element:
    module = SubElement(
        modules,
        "MODULE",
        INSTANCE=name,
        FULLNAME=f"/{name}",
        VLNV=ip,
        MODTYPE=ip.split(":")[2],
        HWVERSION=ip.split(":")[3],
        MODCLASS="PERIPHERAL",
    )
    listed = SubElement(module, "PARAMETERS")
    for key, value in parameters.items():
        SubElement(listed, "PARAMETER", NAME=key, VALUE=str(value))
    SubElement(module, "PORTS")
    SubElement(
        SubElement(module, "BUSINTERFACES"),
        "BUSINTERFACE",
        NAME=PROCESSOR_PORT if role == "MASTER" else "s_axi",
        BUSNAME=f"{name}_bus",
        TYPE=role,
        VLNV="xilinx.com:interface:aximm:1.0",
    )
    return module
