"""The devices that have been added, and how they are selected."""
