"""Integer ops as C: their constants, workspace and code."""
