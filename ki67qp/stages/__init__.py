"""Steps of the analysis: arrays in, arrays out, and no knowledge of files or tiles."""
