"""The functions that `harmgauge` exports. Each command is a thin layer over one."""
