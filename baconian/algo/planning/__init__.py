"""Finding good actions in a model: by sampling paths, or by following derivatives."""
