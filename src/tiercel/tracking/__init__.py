"""Following one target from a first box."""
