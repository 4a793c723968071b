"""Compile an export, lay it out in a board's memories, and link it into a program."""
