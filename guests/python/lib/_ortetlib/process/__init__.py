"""Other processes: starting them, forking and waiting."""
