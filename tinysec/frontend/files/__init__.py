"""Model files, read without running their code."""
