"""Replay buffers: steps go in from the host, and batches come out in the graph or on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.memory.bonus_column import BonusColumn
from baconian.algo.memory.links import Links
from baconian.algo.memory.origin import Origin
from baconian.algo.memory.rows import Batch, Columns, RowLayout, extended, one_step_batch
from baconian.algo.memory.rows_slot import RowsSlot
from baconian.algo.memory.table import Table
from baconian.common.checks import all_finite, whole_number
from baconian.common.error import (
    MemoryBufferLessThanBatchSizeError,
    NonFiniteError,
    ShapeNotCompatibleError,
)
from baconian.common.long_rows import SavedPiece
from baconian.common.sample_data import MASK_SETS, TransitionData
from baconian.common.seeding import KeyStream
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.core.blueprint import Rebuildable
from baconian.tf import draws
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import current_workspace


class BaseReplayBuffer(Stateful, Rebuildable):
    """The newest `limit` steps, as float32. A subclass says in `draw` how they are chosen."""

    _EXTRA_BYTES_PER_ROW = 0.0

    def __init__(
        self,
        limit: int,
        action_shape: Sequence[int],
        observation_shape: Sequence[int],
        *,
        mask_size: int = 0,
    ) -> None:
        self.limit = whole_number("limit", limit, minimum=1)
        self.action_shape, self.obs_shape = tuple(action_shape), tuple(observation_shape)
        self.steps_added = 0
        """All the steps that have ever gone in."""
        self.layout = RowLayout(self.obs_shape, self.action_shape, mask_size)
        self.origin = Origin()
        self.links = Links()
        self._saved: list[SavedPiece] = []
        self.bonuses: BonusColumn | None = None
        self._workspace = workspace = current_workspace()
        self._keys = KeyStream(workspace.scope.next_seed("replay"))
        with workspace.active(), tf.name_scope("replay"):
            extra_bytes = round(self._EXTRA_BYTES_PER_ROW * self.limit)
            self.table = Table(self.limit, self.layout.width, extra_bytes)
            self._build()
            self.table.build_calls()
            kinds = ((tf.int32, (2,)), (tf.int32, ()), (tf.int32, ()), (tf.float32, ()))
            inputs = [tf.compat.v1.placeholder(*kind) for kind in kinds]
            self._draw = GraphCall(inputs, self.draw(*inputs))

    @property
    def nb_entries(self) -> int:
        return self.table.size

    def append(self, obs0: Any, obs1: Any, action: Any, reward: Any, terminal1: Any) -> None:
        """Adds one step. `terminal1` is false at a mere time limit."""
        self.append_batch([obs0], [obs1], [action], [reward], [terminal1])

    def append_batch(self, obs0: Any, obs1: Any, action: Any, reward: Any, terminal1: Any) -> None:
        count, layout = np.size(reward), self.layout
        if not count:
            return
        parts = {
            "obs0": (obs0, (count, layout.state_width)),
            "obs1": (obs1, (count, layout.state_width)),
            "action": (action, (count, layout.action_width)),
            "reward": (reward, (count,)),
            "terminal1": (np.asarray(terminal1, bool), (count,)),
        }
        rows = self.rows_for(Columns(*(_shaped(name, *part) for name, part in parts.items())))
        if not all_finite(rows):
            raise NonFiniteError("A step for the replay buffer has NaN or infinity, as float32.")
        self.add_rows(rows)

    def sample(self, batch_size: int) -> TransitionData:
        """Steps drawn with replacement. Their places in the buffer are the set `index_set`."""
        count = whole_number("batch_size", batch_size, minimum=1)
        if self.nb_entries < count:
            raise MemoryBufferLessThanBatchSizeError(
                f"The replay buffer holds {self.nb_entries} steps, and a batch needs {count}."
            )
        key, beta = self._keys.next_key(), self.take_beta(batches=1)
        places, weights = self.drawn(key, count, beta)
        steps = self._as_steps(self.table.read(places))
        steps.append_new_set("index_set", places, ())
        steps.append_new_set("weight_set", weights, ())
        return steps

    def drawn(self, key: np.ndarray, count: int, beta: float) -> Sequence[np.ndarray]:
        """What `draw` gives, on the host."""
        return self._draw(key, count, self.nb_entries, beta, sess=self.table.flush())

    def reset(self) -> None:
        self.table.clear()
        self.links.open.clear()

    def draw(
        self, key: tf.Tensor, count: Any, size: tf.Tensor, beta: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`count` places among the first `size`, and the importance weight of each."""
        raise NotImplementedError

    def declare_state(self) -> Parts:
        return {
            "rows": RowsSlot(self.table, self.links, self.layout, self._saved),
            **({} if self.bonuses is None else {"bonuses": self.bonuses}),
            "origin": self.origin,
            "count": Attributes(self, Role.PROGRESS, "steps_added"),
            "keys": self._keys,
        }

    def _build(self) -> None:
        """Adds what a subclass keeps beside the table."""

    def take_beta(self, batches: int) -> float:
        """The exponent of the importance weights, for that many batches to come."""
        return 0.0

    def note_errors(self, places: tf.Tensor, td_errors: tf.Tensor) -> None:
        """Receives, in the graph, the errors that an update found at `places`."""

    def keep_bonuses(self) -> BonusColumn:
        """From now on, each row has an exploration bonus beside it."""
        if self.bonuses is None:
            with self._workspace.active(), tf.name_scope("bonuses"):
                self.bonuses = BonusColumn(self.table)
        return self.bonuses

    def bonuses_at(self, places: tf.Tensor) -> tf.Tensor | None:
        return None if self.bonuses is None else self.bonuses.at(places)

    def rows_for(self, steps: Columns) -> np.ndarray:
        """The rows that stand for `steps`."""
        origin = self.origin
        if not origin.is_settled and not self.nb_entries:
            origin.settle_at(steps.states[0])
        if origin.values is not None:
            states, new_states = map(origin.subtracted, steps[:2])
            steps = steps._replace(states=states, new_states=new_states)
        return self.layout.join(steps)

    def add_rows(self, rows: np.ndarray, behind: np.ndarray | None = None) -> None:
        """`behind` is from `link`."""
        self.table.reserve()
        self.table.add(rows, behind)
        self.steps_added += len(rows)

    def link(self, steps: TransitionData, rows: np.ndarray) -> np.ndarray:
        """How far back each of `steps`, about to be added as `rows`, finds its last one; or 0."""
        flags = (steps.env_index_set.tolist(), steps.start_set.tolist(), steps.done_set.tolist())
        return self.links.add(self.table.rows_added, *flags, *self.layout.split(rows)[:2])

    def batch_at(
        self, places: tf.Tensor, weights: tf.Tensor, gamma: tf.Tensor, n_step: int
    ) -> Batch:
        """Returns over `n_step` steps, or as many of them as the episode has in the table."""
        steps = self.steps_at(places)
        batch = one_step_batch(steps, gamma, weights, self.bonuses_at(places))
        for _ in range(n_step - 1):
            follows, places = self.sequels_of(places, steps)
            steps = self.steps_at(places)
            later = one_step_batch(steps, gamma, weights, self.bonuses_at(places))
            batch = extended(batch, later, follows)
        return batch

    def steps_at(self, places: tf.Tensor) -> Columns:
        return self.layout.split(self.table.rows.sparse_read(places))

    def sequels_of(self, places: tf.Tensor, steps: Columns) -> tuple[tf.Tensor, tf.Tensor]:
        """Whether the table has the sequel of each step, and its place, or else the step's own."""
        distances = -tf.cast(tf.minimum(steps.sequels, 0), tf.int32)
        return distances > 0, (places + distances) % self.limit

    def newest(self, count: int) -> Columns:
        return self.layout.split(self.table.read(self.table.newest(count)))

    def _as_steps(self, rows: np.ndarray) -> TransitionData:
        columns, count = self.layout.split(rows), len(rows)
        states, new_states = map(self.origin.added, columns[:2])
        steps = TransitionData(obs_shape=self.obs_shape, action_shape=self.action_shape)
        steps.extend(
            {
                "state_set": states.reshape(count, *self.obs_shape),
                "action_set": columns.actions.reshape(count, *self.action_shape),
                "new_state_set": new_states.reshape(count, *self.obs_shape),
                "reward_set": columns.rewards,
                "done_set": columns.sequels > 0,
                "truncated_set": np.zeros(count, bool),
                "start_set": np.ones(count, bool),
                "env_index_set": np.zeros(count, int),
            }
        )
        for name, masks in zip(
            MASK_SETS, columns[5:] if self.layout.mask_size else (), strict=False
        ):
            steps.append_new_set(name, masks > 0, masks.shape[1:])
        return steps


class UniformRandomReplayBuffer(BaseReplayBuffer):
    """Every step is as likely to be drawn."""

    def draw(
        self, key: tf.Tensor, count: Any, size: tf.Tensor, beta: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return draws.integers([count], key, size), tf.ones([count])


def _shaped(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.reshape(np.asarray(values, float), shape)
    except ValueError as error:
        raise ShapeNotCompatibleError(f"{name} does not fit the replay buffer: {error}") from None
