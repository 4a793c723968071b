"""Users' tables and recordings, and simulated ones."""
