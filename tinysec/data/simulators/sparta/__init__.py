"""A baseband simulation of a command uplink under attack, for training detectors."""
