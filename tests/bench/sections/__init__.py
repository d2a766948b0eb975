"""The sections of figures.py, a file for each group. Each file lists its own in SECTIONS."""
