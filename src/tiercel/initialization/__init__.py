"""The first pose and points from a moving, calibrated camera."""
