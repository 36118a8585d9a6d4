"""What drives an algorithm: storage, batches, the compiled update and its settings."""
