"""The program that is one peer of a swarm, on a device or on the workstation."""
