"""The operating system and the interpreter: cgroups, signals and garbage collection."""
