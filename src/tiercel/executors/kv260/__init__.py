"""The KV260: its overlay's layout and the drivers that every algorithm shares."""
