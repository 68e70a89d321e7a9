"""The jitted update and the jitted solver. No files and no clocks."""
