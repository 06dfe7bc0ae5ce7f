"""The `haul` command. A command's module is imported only when it runs, to keep start-up short."""
