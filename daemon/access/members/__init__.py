"""The people who use a daemon besides its owner, and how they sign in."""
