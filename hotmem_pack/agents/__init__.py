"""Serving a mount to agents: start-up hooks and MCP."""
