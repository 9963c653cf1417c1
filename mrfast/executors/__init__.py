"""Executors run task attempts in worker processes, locally or on a Dask cluster."""
