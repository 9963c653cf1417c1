"""mrjob's interface, on mrfast. In a script's imports, `mrjob` becomes `mrfast.mrjob`."""

from mrfast.mrjob._adapter.aliases import create_submodule_getter
from mrfast.mrjob.job import MRJob
from mrfast.mrjob.step import MRStep

__all__ = ["MRJob", "MRStep"]

__getattr__ = create_submodule_getter(__name__)
