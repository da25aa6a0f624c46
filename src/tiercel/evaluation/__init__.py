"""Metrics, library benchmarks and the rendered scene."""
