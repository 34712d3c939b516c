"""The client of other MCP servers, whose tools become those of the guests."""
