"""Where haul keeps things, and what `config.toml` may hold. The CLI imports this, so it stays light."""
