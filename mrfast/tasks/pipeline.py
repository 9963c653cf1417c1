"""The part of a physical stage that its tasks execute. The planner creates it."""

from typing import NamedTuple

from mrfast.job.spec import Step
from mrfast.tasks.collectors import Collector
from mrfast.tasks.phases import PhaseFactory


class Shuffle(NamedTuple):
    partition_count: int  # 0 if keys have no partition prefix
    has_raw_keys: bool = False  # keys are bytes that sort unencoded, and pairs are not grouped


class Pipeline(NamedTuple):
    step: Step
    phase_factory: PhaseFactory
    collector: type[Collector]
    shuffle: Shuffle | None  # None if the map tasks write the stage's parts

    @property
    def needs_compiler(self) -> bool:
        return self.phase_factory.has_python_functions(self.step)
