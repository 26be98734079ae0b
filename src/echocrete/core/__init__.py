"""Configuration, file formats and seeds: what every stage shares."""
