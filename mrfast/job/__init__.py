"""Loads a job file, and validates the attributes that the job declares."""
