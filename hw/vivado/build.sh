#!/usr/bin/env bash
# Build dpu.bit, dpu.hwh and dpu.xclbin with Vivado and Vitis 2022.1. Nobody has run this with them.
set -euo pipefail

if [[ $# != 2 || ! -f $1/prj/Vitis/dpu_conf.vh ]]; then
    echo "usage: $0 DPUCZDX8G NEW_FOLDER, with AMD's unpacked DPU reference design of Vitis AI 2.5" >&2
    exit 2
fi
scripts=$(dirname "$(realpath "$0")")
mkdir "$2"
cp -R "$1" "$2/dpu"
"${PYTHON:-python3}" -m tiercel_hw "$2/cores"
cd "$2"

vivado -mode batch -source "$scripts/platform.tcl"

# The reference design's B4096 is for a part without UltraRAM. The fingerprint ignores that choice.
(
    cd dpu/prj/Vitis
    sed -i 's/^`define URAM_DISABLE/`define URAM_ENABLE/' dpu_conf.vh
    vivado -mode batch -source scripts/gen_dpu_xo.tcl -tclargs dpu.xo DPUCZDX8G hw kv260
)

v++ --link --target hw --platform "$PWD/platform.xsa" --config "$scripts/link.cfg" \
    --advanced.param "compiler.userPostSysLinkOverlayTcl=$PWD/dpu/prj/Vitis/syslink/strip_interconnects.tcl" \
    --save-temps --temp_dir link --output dpu.xclbin dpu/prj/Vitis/dpu.xo

project=link/link/vivado/vpl/prj
cp "$project"/prj.gen/sources_1/bd/overlay/hw_handoff/overlay.hwh dpu.hwh
cp "$project"/prj.runs/impl_1/*.bit dpu.bit
