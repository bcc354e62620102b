"""Train good classifiers on partly wrong labels, and find the wrong ones."""

__version__ = "0.1.0"
