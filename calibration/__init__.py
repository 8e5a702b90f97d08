"""Scripts that calibrate a bench. README.md has the procedure."""
