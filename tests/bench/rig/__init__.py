"""Starts and watches the programs that are measured. The server and soak tests use it too."""
