"""What each REST endpoint does. `routes` gives them their paths."""
