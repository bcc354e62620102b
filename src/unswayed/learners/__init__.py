"""The three ways to train: a head on frozen features, a fine-tuned encoder, a network from scratch."""

from unswayed.learners.base import Learner
from unswayed.learners.finetune import FinetuneLearner
from unswayed.learners.head import HeadLearner
from unswayed.learners.scratch import ScratchLearner

LEARNERS: dict[str, type[Learner]] = {"head": HeadLearner, "finetune": FinetuneLearner, "scratch": ScratchLearner}
