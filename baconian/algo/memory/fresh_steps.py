"""The steps that an on-policy algorithm has gathered since its last update."""

from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.samples import Samples, add_steps, separate_runs
from baconian.core.env import EnvSpec
from baconian.tf.exchange import Exchange


class FreshSteps:
    """It keeps them as the policy saw them, since the scaler moves on."""

    def __init__(
        self, env_spec: EnvSpec, observations: ObservationInput, exchange: Exchange
    ) -> None:
        self._env_spec, self._observations, self._exchange = env_spec, observations, exchange
        self.stored = TrajectoryData(env_spec)

    def append(self, samples: Samples) -> None:
        pieces = separate_runs(samples)
        self.stored.trajectories += map(self._as_seen, pieces)
        for steps in pieces:
            self._observations.update(steps.state_set, self._exchange)

    def joined(self, samples: Samples | None) -> TransitionData:
        """All of `samples`, or else of those that are stored."""
        seen = self.stored
        if samples is not None and samples is not seen:
            seen = TrajectoryData(self._env_spec)
            seen.trajectories = list(map(self._as_seen, separate_runs(samples)))
        return seen.return_as_transition_data()

    def _as_seen(self, steps: TransitionData) -> TransitionData:
        steps.check_finite()
        self._observations.precision.see(steps.state_set)
        seen, width = TransitionData(self._env_spec), self._env_spec.flat_obs_dim
        add_steps(seen, steps)
        for name in ("state_set", "new_state_set"):
            seen.append_new_set(name, self._observations(steps(name)), [width])
        return seen
