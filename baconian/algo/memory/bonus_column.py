"""Exploration bonuses, kept apart from the rewards since they are in another unit."""

import numpy as np
import tensorflow as tf

from baconian.algo.memory.table import Table
from baconian.common.state import Role, Slot, Values
from baconian.tf.calls import GraphCall, placeholders
from baconian.tf.variables import LazyVariables
from baconian.tf.workspace import Session


class BonusColumn(Slot):
    """One bonus for each row of `table`. It is saved oldest first, and loaded after the rows."""

    may_be_absent = True

    def __init__(self, table: Table) -> None:
        super().__init__(Role.BULK)
        self._table, self._rows_noted = table, table.rows_added
        self._storage = LazyVariables()  # The table's own may be in use already.
        self._bonuses = self._storage.add(tf.zeros([table.limit]))
        kinds = {"places": (tf.int32, [None]), "bonuses": (tf.float32, [None])}
        places, bonuses = placeholders(kinds).values()
        self._write = GraphCall([places, bonuses], [], [self.replace(places, bonuses)])
        self._read = GraphCall([places], [self.at(places)])

    def at(self, places: tf.Tensor) -> tf.Tensor:
        return self._bonuses.sparse_read(places)

    def replace(self, places: tf.Tensor, bonuses: tf.Tensor) -> tf.Operation:
        return tf.raw_ops.ResourceScatterUpdate(
            resource=self._bonuses.handle, indices=places, updates=bonuses
        )

    def note(self, bonuses: np.ndarray) -> None:
        """Those of the newest rows. Rows that a script has put in before them get none."""
        table = self._table
        values = np.zeros(min(table.rows_added - self._rows_noted, table.size), np.float32)
        count = min(len(bonuses), len(values))
        values[len(values) - count :] = bonuses[len(bonuses) - count :]
        self._write(table.newest(len(values)), values, sess=self._session())
        self._rows_noted = table.rows_added

    def catch_up(self) -> Session:
        """Gives the session, in which every row then has its bonus."""
        if self._rows_noted < self._table.rows_added:
            self.note(np.empty(0))
        return self._session()

    def read(self) -> Values:
        table = self._table
        if not table.size:
            return {"bonuses": np.empty(0, np.float32)}
        return {"bonuses": self._read(table.newest(table.size), sess=self.catch_up())[0]}

    def check(self, values: Values) -> None:
        if np.ndim(values.get("bonuses", ())) != 1:
            raise ValueError("it needs one bonus for each step")

    def write(self, values: Values) -> None:
        if self._table.size:
            self.note(values.get("bonuses", np.empty(0)))

    def _session(self) -> Session:
        self._storage.choose(self._table.session())
        return self._storage.session()
