"""Files on a disk or a mount."""
