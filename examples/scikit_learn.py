"""The estimator in a pipeline and a search, on digits with 30% wrong labels."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from unswayed import UnswayedClassifier

generator = np.random.default_rng(0)
features, truth = load_digits(return_X_y=True)
labels = (truth + (generator.random(len(truth)) < 0.3) * generator.integers(1, 10, len(truth))) % 10

pipeline = make_pipeline(PCA(), UnswayedClassifier(epochs=10))
search = GridSearchCV(pipeline, {"pca__n_components": [5, 30]}, cv=2).fit(features[:1400], labels[:1400])

classifier = search.best_estimator_[-1]
print(classifier.label_issues_.nlargest(5, "p_wrong"))
print(f"About {classifier.noise_rate_:.0%} of the labels look wrong.")
print(f"Test accuracy: {search.score(features[1400:], truth[1400:]):.3f}")
