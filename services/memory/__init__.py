"""Memory: what earlier tasks taught, and an index of the code."""
