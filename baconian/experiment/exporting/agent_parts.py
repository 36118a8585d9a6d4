"""What an export needs to know of an algorithm's insides."""

from baconian.algo.algo import Algo
from baconian.algo.dyna import Dyna
from baconian.algo.networks.observation_input import ObservationInput
from baconian.algo.planning.planner import Planner
from baconian.common.images import image_form
from baconian.common.scalers import RunningStandardScaler
from baconian.common.spaces import Space


def actor_of(algo: Algo) -> Algo:
    """The algorithm that chooses the actions."""
    return algo.model_free_algo if isinstance(algo, Dyna) else algo


def is_planner(algo: Algo) -> bool:
    """It is known once `algo` has been initialised."""
    return isinstance(getattr(actor_of(algo), "planner", None), Planner)


def scaler_of(algo: Algo) -> RunningStandardScaler | None:
    """That of the observations, if it scales them."""
    observations = actor_of(algo).declare_state().get("observations")
    if isinstance(observations, ObservationInput) and observations.scales:
        return observations.scaler
    return None


def scaled_columns(scaler: RunningStandardScaler, space: Space) -> dict[int, slice]:
    """The columns of `scaler`, by a leaf's place in `space`. An encoder's images have none."""
    skips_images = scaler.data_dims < space.flat_dim
    columns, end = {}, 0
    for place, leaf in enumerate(space.leaves):
        if not (skips_images and image_form(leaf)):
            columns[place] = slice(end, end := end + leaf.flat_dim)
    return columns
