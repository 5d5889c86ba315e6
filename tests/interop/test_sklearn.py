import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

import stream_sba as sba


@pytest.fixture
def data(rng):
    labels = np.tile([10, 2, 33], 6)
    return [rng.normal([label / 5, 0], 1, (rng.integers(30, 60), 2)) for label in labels], labels


def test_it_cross_validates_on_sequences_of_unequal_length(data):
    assert cross_val_score(sba.Classifier(50, max_trees=30), *data, cv=3).min() == 1


def test_it_is_searched_pickled_and_gives_probabilities_in_the_order_of_its_classes(data):
    search = GridSearchCV(sba.Classifier(50, max_trees=30), {"method": ["hmm", "paper"]}, cv=2, scoring="neg_log_loss")
    best = pickle.loads(pickle.dumps(search.fit(*data).best_estimator_))
    probabilities = best.predict_proba(data[0])
    assert best.classes_[probabilities.argmax(axis=1)].tolist() == best.predict(data[0]).tolist() == data[1].tolist()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_classes_that_differ_in_case_stay_apart(data):
    labels = [{10: "walk", 2: "Walk", 33: "run"}[label] for label in data[1]]
    assert sba.Classifier(50, method="hmm").fit(data[0], labels).score(data[0], labels) == 1


def test_it_must_be_fitted_first(data):
    with pytest.raises(NotFittedError):
        sba.Classifier().predict(data[0])
