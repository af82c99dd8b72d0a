"""Tools from the MCP servers in the user's config. Only `link` imports the SDK, and only once a server is needed."""
