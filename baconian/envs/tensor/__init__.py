"""Tasks that are written in TensorFlow ops. Only `env` can be imported without TensorFlow."""
