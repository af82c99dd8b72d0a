"""What crosses a sandbox's wall: the proxy and its allow-list on the way out, and previews on the way in."""
