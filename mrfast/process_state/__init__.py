"""Per-process state that a task inherits from its caller: modules, random generators and files."""
