"""One module per subcommand. Each exports its click command as `run_command`."""
