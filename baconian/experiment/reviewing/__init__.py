"""What can be said of a policy from its data, where there is no environment to score it in."""

from baconian.experiment.reviewing.review import Review, Reviewer

__all__ = ["Review", "Reviewer"]
