"""The built-in encoders of images. Every other part of an observation passes by them."""

import itertools
from typing import Any

import tensorflow as tf

from baconian.algo.encoders.encoder import Encoder
from baconian.common.error import UnsupportedSpaceError
from baconian.common.images import has_images, image_form
from baconian.tf.layers import convolution, dense, flattened


class ImageEncoder(Encoder):
    """3x3 convolutions halve each image until no side exceeds 6, and 64 features sum it up."""

    def encode(self, observation: Any) -> tf.Tensor:
        space = self.env_spec.obs_space
        if not has_images(space):
            raise UnsupportedSpaceError(
                f"{type(self).__name__} needs an image, a uint8 Box, and finds none in {space}."
            )
        features = [
            self.encode_image(f"image_{place}", part) if image_form(leaf) else flattened(part)
            for place, (leaf, part) in enumerate(
                zip(space.leaves, _leaves(observation), strict=True)
            )
        ]
        return tf.concat(features, axis=1) if len(features) > 1 else features[0]

    def encode_image(self, name: str, images: tf.Tensor) -> tf.Tensor:
        """[B, F], from [B, height, width, channels]. Variables' names must begin with `name`."""
        for depth in itertools.count():
            images = convolution(f"{name}/conv_{depth}", images, 32 if depth else 16, 3, stride=2)
            if max(images.shape[1:3]) <= 6:
                break
        # Normalised as in Yarats et al. (2021), so that a dim or sparse image weighs as much as
        # the vector beside it.
        features = dense(f"{name}/dense", images, 64)
        mean, variance = tf.nn.moments(features, axes=[1], keepdims=True)
        return tf.tanh((features - mean) * tf.math.rsqrt(variance + 1e-5))


class AtariEncoder(ImageEncoder):
    """The three convolutions of Mnih et al. (2015). `hidden_sizes` of [512] completes it."""

    _LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # filters, size and stride
    _SHORTEST_SIDE = 36

    def encode_image(self, name: str, images: tf.Tensor) -> tf.Tensor:
        if min(images.shape[1:3]) < self._SHORTEST_SIDE:
            raise UnsupportedSpaceError(
                f"The atari encoder needs sides of at least {self._SHORTEST_SIDE} pixels, not "
                f"{images.shape[1]} by {images.shape[2]}."
            )
        for depth, layer in enumerate(self._LAYERS):
            images = convolution(f"{name}/conv_{depth}", images, *layer, padding="VALID")
        return flattened(images)


def _leaves(observation: Any) -> list[tf.Tensor]:
    """In the space's order. `tf.nest` would sort a dict's keys by another rule."""
    parts = tuple(observation.values()) if isinstance(observation, dict) else observation
    return [leaf for part in parts for leaf in _leaves(part)] if type(parts) is tuple else [parts]
