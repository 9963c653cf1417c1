"""Progress and messages on stderr, for commands, mrjob scripts and `mrfast.run`."""
