"""The KV260 overlay's cores in Amaranth, and a simulator of the Verilog that they emit."""
