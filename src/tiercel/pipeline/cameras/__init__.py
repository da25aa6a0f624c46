"""Many cameras share a few detectors, and none waits past its deadline."""
