"""Cores, chips and boards as data, and what goes in which memory."""
