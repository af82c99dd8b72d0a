"""A sandbox's network: the outbound proxy with its allow-list, and inbound previews of an agent's servers."""
