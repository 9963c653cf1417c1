"""The part of the caller's process state that belongs to one job."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mrfast.process_state import imports, seeds

if TYPE_CHECKING:
    from mrfast.process_state.module_globals import ModuleChanges
    from mrfast.process_state.random_streams import RandomStreams


class InheritedState:
    """The state that tasks inherit.

    Loading a job file sets `scope` and `seeded_states`; capture_state() sets the other fields.
    """

    def __init__(
        self,
        scope: imports.ImportScope | None = None,
        seeded_states: Mapping[str, Any] | None = None,
    ) -> None:
        self.scope = scope
        self.seeded_states = seeded_states or {}
        self.random_streams: RandomStreams | None = None
        self.module_changes: ModuleChanges | None = None  # captured when mrfast.submit is called

    def initialize_task(self, task_id: tuple[object, ...]) -> None:
        if self.scope is not None and self.scope is not imports.get_active_scope():
            self.scope.install_modules()
        if self.random_streams is not None:
            self.random_streams.initialize_task(task_id)


def capture_state(
    state: InheritedState | None, roots: Sequence[object], *, is_main_the_job: bool
) -> InheritedState:
    """Fill in `state` when its job starts. `state` is None unless the job came from a job file.

    See capture_random_streams() for `roots` and `is_main_the_job`.
    """
    if state is None:
        with imports.activate_scope(None):  # a script may start a job while it is being loaded
            state = InheritedState(imports.get_active_scope(), seeds.get_recorded_states())
    if state.random_streams is not None or not seeds.list_random_modules():
        return state
    from mrfast.process_state.random_streams import capture_random_streams

    with imports.activate_scope(state.scope):  # a seed may come from one of the job's modules
        state.random_streams = capture_random_streams(
            roots, state.seeded_states, is_main_the_job=is_main_the_job
        )
    return state
