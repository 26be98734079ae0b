"""The gprmax engine: input files for gprMax 4, and their runs."""
