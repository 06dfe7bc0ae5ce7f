"""The operation table, and what derives from it on the daemon's side: routes and the API description."""
