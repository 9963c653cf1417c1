"""Turns the logical plan that a front end builds into a DAG of physical stages."""
