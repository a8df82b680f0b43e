"""Reading a mount for people and agents: search, show, packets, hooks and MCP."""
