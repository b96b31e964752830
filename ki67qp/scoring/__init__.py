"""Clinical scores, all from the table of nuclei."""
