"""Seeded RF simulators."""
