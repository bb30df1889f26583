"""Trains and evaluates heads on people's ratings and choices."""

from .evaluation import Evaluation, cross_validate, evaluate
from .sources.dataset import Dataset, read_dataset
from .trainer import Training, train

__all__ = ["Dataset", "Evaluation", "Training", "cross_validate", "evaluate", "read_dataset", "train"]
