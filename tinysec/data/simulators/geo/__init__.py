"""A GEO uplink under a jammer in a nearby orbit. Each experiment gives a table of named columns."""
