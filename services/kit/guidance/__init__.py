"""The repository's guidance for agents. It is read only from the base, so no agent can write guidance for another."""
