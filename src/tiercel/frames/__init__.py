"""Frame sources, image encodings and video output."""
