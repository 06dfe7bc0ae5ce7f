"""The client side of the API, for the CLI and `haul mcp`. It imports nothing heavy."""
