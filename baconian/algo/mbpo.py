"""Model-based policy optimisation."""

from baconian.algo.dyna import Dyna
from baconian.algo.learners.settings import ramp


class MBPO(Dyna):
    """MBPO (Janner et al., 2019): short rollouts from real states fill the learner's replay table.

    The real steps go in too, and are a small share of it.
    """

    template = "mbpo"

    def _improve(self) -> dict[str, float]:
        self.model_free_algo.append_to_memory(self._imagined())
        return self._teach(None)

    def _rollout_length(self) -> int:
        first, last = super()._rollout_length(), self.setting("final_rollout_length")
        return round(ramp(first, last or first, self._steps, self.planned_steps or None))

    def _fewest_real_steps(self) -> int:
        return max(super()._fewest_real_steps() - self.config("rollouts"), 0)

    def _learner_steps(self) -> int | None:
        first, last = super()._rollout_length(), self.setting("final_rollout_length")
        imagined = self.setting("rollouts") * (first + (last or first)) / 2
        per_step = 1 + imagined / self.config("train_every")
        return self.planned_steps and round(self.planned_steps * per_step)
