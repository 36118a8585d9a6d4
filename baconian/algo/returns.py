"""Return estimators, as stateless functions of tensors. T is the number of steps.

`discounts` is gamma, or 0 where an episode terminated. `continues` is 1 where the next row is the
same episode's next step, and 0 where the episode terminated, was truncated or its data stops.
"""

import tensorflow as tf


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
