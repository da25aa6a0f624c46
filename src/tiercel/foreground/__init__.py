"""Foreground segmentation for a fixed camera."""
