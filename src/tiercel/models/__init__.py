"""Network files, their import and their quantisers."""
