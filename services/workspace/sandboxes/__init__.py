"""What every kind of sandbox has in common. `local` and `containers` beside it are the kinds."""
