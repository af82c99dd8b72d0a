"""`wakeline service NAME`: one service as a process of its own, which shares nothing with the others but the bus."""
