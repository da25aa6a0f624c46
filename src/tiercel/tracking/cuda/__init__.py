"""The trackers' CUDA executors. Nothing here is imported unless one of them is chosen."""
