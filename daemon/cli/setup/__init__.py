"""The commands that set haul up and check it: the daemon, its service, signing in, assistants and the shell."""
