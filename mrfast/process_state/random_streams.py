"""Sets the random generators at the start of each task.

A global generator that the job's module-level code seeded starts from the seeded state. Any other
global generator, and each unseeded generator object, gets a stream per task. That stream is derived
from the generator's state in the caller, so a script that seeds before `mrfast.run` is repeatable.
"""

import itertools
import pickle
import random
from collections.abc import Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from mrfast.process_state import seeds
from mrfast.process_state.import_hooks import call_after_import

# The caller's generators do not advance between runs, so a run number distinguishes the runs.
_run_numbers = itertools.count()


class RandomStreams(NamedTuple):
    seeded_states: Mapping[str, Any] = {}  # keyed by module name
    base_seeds: Mapping[str, int] = {}  # for the unseeded global generators
    generators: Sequence[tuple[Any, int]] = ()  # each unseeded object, with its base seed

    def initialize_task(self, task_id: tuple[object, ...]) -> None:
        for name, state in self.seeded_states.items():
            call_after_import(name, partial(seeds.set_global_state, state=state))
        for name, base_seed in self.base_seeds.items():
            call_after_import(name, partial(_seed_module, key=(base_seed, task_id)))
        for generator, base_seed in self.generators:
            seed = _derive_seed((base_seed, task_id))
            if hasattr(generator, "seed_seq"):
                generator.state = type(generator)(seed).state
            else:
                random.Random.seed(generator, seed)


def _derive_seed(key: object) -> int:
    return random.Random(key if isinstance(key, bytes) else repr(key)).getrandbits(128)


def _seed_module(module: ModuleType, key: object) -> None:
    if module.__name__ == "random":
        module.seed(repr(key))
    else:
        module.seed(list(_derive_seed(key).to_bytes(16)))


def capture_random_streams(
    roots: Sequence[object], seeded_states: Mapping[str, Any], *, is_main_the_job: bool
) -> RandomStreams:
    """Capture the generator states from which each task's random streams are derived.

    The job's functions are reachable from `roots`. `seeded_states` were recorded while the job file
    loaded. Unless `is_main_the_job`, a seed in `__main__` belongs to the caller, not to the job.
    """
    from mrfast.process_state.generators import JobInspection, find_module_seeds

    inspection = JobInspection(roots)
    states: dict[str, Any] = {}
    for path, namespace in reversed(inspection.namespaces.items()):
        if is_main_the_job or namespace.get("__name__") != "__main__":
            states |= find_module_seeds(path, namespace)
    states |= seeded_states
    run_number = next(_run_numbers)

    def derive_base_seed(state: object) -> int:
        return _derive_seed(pickle.dumps((run_number, state)))

    return RandomStreams(
        states,
        {
            module.__name__: derive_base_seed(seeds.get_global_state(module))
            for module in seeds.list_random_modules()
            if module.__name__ not in states
        },
        [
            (item, derive_base_seed(item.state if hasattr(item, "seed_seq") else item.getstate()))
            for item in inspection.find_unseeded_generators()
        ],
    )
