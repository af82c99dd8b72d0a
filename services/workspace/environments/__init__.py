"""A tree's set-up and services, and the layers that keep a set-up's result. Start at `provision`."""
