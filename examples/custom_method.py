"""A method and a network of your own. Run this file, or hand it to the command:

unswayed --plugin examples/custom_method.py check capped two-layers
unswayed --plugin examples/custom_method.py compare DATA --methods ce,capped,capped+psdr
unswayed --plugin examples/custom_method.py fit PHOTOS --train scratch --backbone two-layers
"""

import numpy as np
from sklearn.datasets import load_digits
from torch import nn

from unswayed import UnswayedClassifier
from unswayed.losses import LabelLoss
from unswayed.methods import LossMethod, register
from unswayed.models.registry import register_network


class CappedLoss(LabelLoss):
    def __init__(self, cap):
        super().__init__()
        self.cap = cap

    def per_sample(self, log_p, target):
        return super().per_sample(log_p, target).clamp(max=self.cap)


@register("capped")
def capped(run, *, margin: float = 0.5):
    """Stops learning from a row whose label is much less likely than chance."""
    return LossMethod(run, CappedLoss(np.log(run.task.num_classes) + margin))


@register_network("two-layers")
def two_layers(num_classes):
    layers = nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(32 * 4 * 4, num_classes))


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    features, truth = load_digits(return_X_y=True)
    labels = (truth + (generator.random(len(truth)) < 0.3) * generator.integers(1, 10, len(truth))) % 10
    model = UnswayedClassifier("capped+psdr", epochs=10).fit(features[:1400], labels[:1400])
    print(f"Test accuracy: {model.score(features[1400:], truth[1400:]):.3f}")
