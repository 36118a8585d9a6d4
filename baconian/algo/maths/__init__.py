"""Stateless functions of tensors: losses, returns and Gaussians."""
