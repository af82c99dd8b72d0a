"""Tasks that affect each other: discoveries, duplicates and colliding edits. No model is called to find them."""
