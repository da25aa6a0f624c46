"""Stage clock, latency statistics, frame hand-over and process tuning."""
