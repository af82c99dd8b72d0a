"""Tasks that bear on each other: discoveries, duplicates and collisions. Plain code finds them, and no model."""
