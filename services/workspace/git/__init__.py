"""The user's checkout, the private clone, and what passes between them. Start at `clone`."""
