"""The services. Each folds a session's events, decides, and performs effects; none imports another."""
