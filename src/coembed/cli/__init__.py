"""The command line: one module a command, with heavy imports inside the commands."""
