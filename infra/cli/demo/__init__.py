"""`wakeline demo`: a real session on a sample repository, with a scripted model in place of a provider."""
