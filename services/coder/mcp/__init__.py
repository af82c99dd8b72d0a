"""Tools from the MCP servers in the user's config. Only `connection` imports the SDK, once a server is needed."""
