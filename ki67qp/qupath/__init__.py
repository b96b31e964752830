"""Scoring inside QuPath: in a project's files through paquo, or for the Groovy scripts."""
