"""The scale of rewards, and return estimators as functions of tensors. T is the number of steps.

`discounts` is gamma, or 0 where an episode terminated. `continues` is 1 where the next row is the
same episode's next step, and 0 where the episode terminated, was truncated or its data stops.
"""

import tensorflow as tf

_LEAST_SCALE = 1e-3  # Past a horizon of 1,000 steps, it is mostly an episode's end that cuts a sum.


def horizon_scale(gamma: float) -> float:
    """The factor on rewards that keeps returns near their size: 1 - gamma, or at least 0.001."""
    return max(1 - gamma, _LEAST_SCALE)


def discounted_sums(values: tf.Tensor, decays: tf.Tensor) -> tf.Tensor:
    """[T]: s[t] = values[t] + decays[t] * s[t + 1], with nothing after the last row."""
    return tf.scan(
        lambda later, row: row[0] + row[1] * later,
        (values, decays),
        initializer=tf.zeros((), values.dtype),
        reverse=True,
    )


def generalised_advantages(
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    continues: tf.Tensor,
    values: tf.Tensor,
    next_values: tf.Tensor,
    lam: tf.Tensor,
) -> tf.Tensor:
    """[T]: GAE(lambda) of Schulman et al. (2016). Adding `values` gives the lambda-returns."""
    td_errors = rewards + discounts * next_values - values
    return discounted_sums(td_errors, lam * discounts * continues)


def discounted_returns(
    rewards: tf.Tensor, discounts: tf.Tensor, continues: tf.Tensor, next_values: tf.Tensor
) -> tf.Tensor:
    """[T]: discounted sums of rewards, which end in `next_values` where an episode is cut."""
    bootstraps = discounts * (1 - continues) * next_values
    return discounted_sums(rewards + bootstraps, discounts * continues)


def n_step_returns(
    n: int, rewards: tf.Tensor, discounts: tf.Tensor, next_values: tf.Tensor, is_real: tf.Tensor
) -> tf.Tensor:
    """[T, B]: up to `n` rewards and then a value, along B sequences of T steps.

    A return stops short at its sequence's end, or before a step that is not real.
    """
    targets = rewards + discounts * next_values
    follows = tf.concat([is_real[1:], tf.zeros_like(is_real[:1])], axis=0)
    for _ in range(n - 1):
        later = tf.concat([targets[1:], targets[:1]], axis=0)
        targets = rewards + discounts * tf.where(follows, later, next_values)
    return targets
