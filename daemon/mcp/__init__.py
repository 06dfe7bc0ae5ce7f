"""The MCP door: the operations as tools."""
