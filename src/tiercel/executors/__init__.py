"""Find, open and describe a device."""
