"""Deployments: what each device should run, what it is known to run, and how a release gets there."""
