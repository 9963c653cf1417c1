"""Commits a job's output directory, writes its report, and reads both back."""
