"""The workstation's side of packs: recording one, and carrying it to devices through a bucket or a swarm."""
