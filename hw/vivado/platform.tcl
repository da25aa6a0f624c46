# A Vitis platform for the KV260 that holds the cores and their DMAs, and leaves ports for the DPU.
# For Vivado 2022.1, in a folder where cores/ is the output of `python -m tiercel_hw`.
# Nobody has run this in Vivado: docs/kv260.md says what has been checked.

source cores/layout.tcl

proc configure {name settings} {
    dict for {key value} $settings { lappend properties CONFIG.$key $value }
    set_property -dict $properties [get_bd_cells $name]
}

proc add_ip {name ip {settings {}}} {
    create_bd_cell -type ip -vlnv xilinx.com:ip:$ip $name
    if {[dict size $settings]} { configure $name $settings }
}

proc wire {source args} {
    foreach sink $args { connect_bd_net [get_bd_pins $source] [get_bd_pins $sink] }
}

proc bus {master slave} {
    connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $slave]
}

proc clock_and_reset {clock reset} {
    wire clocks/clk_out1 $clock
    wire reset_1/peripheral_aresetn $reset
}

proc interconnect {name masters slaves} {
    add_ip $name axi_interconnect:2.1 [list NUM_SI [llength $masters] NUM_MI [llength $slaves]]
    clock_and_reset $name/ACLK $name/ARESETN
    foreach side {S M} peers [list $masters $slaves] {
        set index 0
        foreach peer $peers {
            set port [format %s%02d $side $index]
            bus $peer $name/${port}_AXI
            clock_and_reset $name/${port}_ACLK $name/${port}_ARESETN
            configure $name [list ${port}_HAS_REGSLICE 1]
            incr index
        }
    }
}

proc map_registers {slave address} {
    assign_bd_address -target_address_space /ps/Data -offset $address -range $::window_bytes \
        [get_bd_addr_segs -of_objects [get_bd_intf_pins $slave]]
}

create_project platform platform -part xck26-sfvc784-2LV-c
set_property board_part xilinx.com:kv260_som:part0:1.3 [current_project]
set_property platform.extensible true [current_project]
add_files [glob cores/*.v]
update_compile_order -fileset sources_1
create_bd_design overlay

# HPM0_FPD reaches the cores' registers, and HPM0_LPD the DPU's. HP2 carries what the DMAs read
# and HP3 what they write; the DPU gets HPC0, HP0 and HP1.
add_ip ps zynq_ultra_ps_e:3.4
apply_bd_automation -rule xilinx.com:bd_rule:zynq_ultra_ps_e -config {apply_board_preset 1} \
    [get_bd_cells ps]
configure ps {
    PSU__USE__M_AXI_GP0 1  PSU__USE__M_AXI_GP1 0  PSU__USE__M_AXI_GP2 1
    PSU__USE__S_AXI_GP4 1  PSU__USE__S_AXI_GP5 1  PSU__USE__IRQ0 1
    PSU__FPGA_PL0_ENABLE 1  PSU__FPGA_PL1_ENABLE 0  PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ 100
}

# The DPU's multipliers run at twice its clock, and in phase with it.
add_ip clocks clk_wiz:6.0 [list \
    CLKOUT1_REQUESTED_OUT_FREQ $clock_mhz \
    CLKOUT2_USED true CLKOUT2_REQUESTED_OUT_FREQ [expr {2 * $clock_mhz}] \
    RESET_TYPE ACTIVE_LOW RESET_PORT resetn]
wire ps/pl_clk0 clocks/clk_in1
wire ps/pl_resetn0 clocks/resetn
foreach index {1 2} {
    add_ip reset_$index proc_sys_reset:5.0
    wire clocks/clk_out$index reset_$index/slowest_sync_clk
    wire clocks/locked reset_$index/dcm_locked
    wire ps/pl_resetn0 reset_$index/ext_reset_in
}
wire clocks/clk_out1 \
    ps/maxihpm0_fpd_aclk ps/maxihpm0_lpd_aclk ps/saxihp2_fpd_aclk ps/saxihp3_fpd_aclk

add_ip interrupts axi_intc:4.1 {C_IRQ_CONNECTION 1}
clock_and_reset interrupts/s_axi_aclk interrupts/s_axi_aresetn
wire interrupts/irq ps/pl_ps_irq0
interconnect dpu_control ps/M_AXI_HPM0_LPD interrupts/s_axi
map_registers interrupts/s_axi 0x80000000

dict for {core address} $cores {
    create_bd_cell -type module -reference $core $core
    clock_and_reset $core/aclk $core/aresetn
    dict set registers $core/s_axi $address
}
foreach {dma address core stream settings} $dmas {
    add_ip $dma axi_dma:7.1 $settings
    clock_and_reset $dma/s_axi_lite_aclk $dma/axi_resetn
    dict set registers $dma/S_AXI_LITE $address
    wire clocks/clk_out1 $dma/m_axi_mm2s_aclk
    bus $dma/M_AXIS_MM2S $core/s_axis_$stream
    lappend readers $dma/M_AXI_MM2S
    if {[dict get $settings c_include_s2mm]} {
        wire clocks/clk_out1 $dma/m_axi_s2mm_aclk
        bus $core/m_axis_$stream $dma/S_AXIS_S2MM
        lappend writers $dma/M_AXI_S2MM
    }
}
interconnect control ps/M_AXI_HPM0_FPD [dict keys $registers]
interconnect reads $readers ps/S_AXI_HP2_FPD
interconnect writes $writers ps/S_AXI_HP3_FPD
dict for {slave address} $registers { map_registers $slave $address }
assign_bd_address

set_property PFM.CLOCK {
    clk_out1 {id 0 is_default true proc_sys_reset reset_1 status fixed}
    clk_out2 {id 1 is_default false proc_sys_reset reset_2 status fixed}
} [get_bd_cells clocks]
set_property PFM.IRQ {intr {id 0 range 32}} [get_bd_cells interrupts]
set_property PFM.AXI_PORT {M01_AXI {memport M_AXI_GP}} [get_bd_cells dpu_control]
set_property PFM.AXI_PORT {
    S_AXI_HPC0_FPD {memport S_AXI_HPC sptag HPC0 memory "ps HPC0_DDR_LOW"}
    S_AXI_HP0_FPD {memport S_AXI_HP sptag HP0 memory "ps HP0_DDR_LOW"}
    S_AXI_HP1_FPD {memport S_AXI_HP sptag HP1 memory "ps HP1_DDR_LOW"}
} [get_bd_cells ps]
set_property -dict {
    platform.default_output_type sd_card
    platform.design_intent.embedded true
    platform.design_intent.server_managed false
    platform.design_intent.external_host false
    platform.design_intent.datacenter false
} [current_project]

set design [get_files overlay.bd]
set_property pfm_name tiercel:kv260:overlay:1.0 $design
save_bd_design
add_files [make_wrapper -files $design -top]
set_property top overlay_wrapper [current_fileset]
set_property synth_checkpoint_mode None $design
generate_target all $design
write_hw_platform -hw -force -file platform.xsa
