"""The echocrete command."""
