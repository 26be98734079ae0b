"""What the Snakefile needs from Python."""
