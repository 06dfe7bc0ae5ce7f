"""Connected devices: what can be asked of one, the two ways of doing it, and the pool that keeps them warm."""
