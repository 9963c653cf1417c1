"""Runs in the calling process: plans a job's tasks, fills the slots, retries and commits."""
