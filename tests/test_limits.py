"""Jobs past a limit are refused before they take memory, and those below it index correctly."""

import limit_cases
import numpy as np
import pytest
from model_zoo import unconverged
from numpy.testing import assert_allclose, assert_array_equal

import fastml


@pytest.fixture(scope="module")
def outcomes():
    return limit_cases.outcomes()


@pytest.mark.parametrize("name", limit_cases.JOBS)
def test_a_job_past_a_limit(name, outcomes):
    error, _, peak = outcomes[name]
    assert error.startswith("TooLargeError")
    assert limit_cases.JOBS[name][1] in error
    assert peak < limit_cases.CAP / 32


@pytest.mark.slow
class TestMoreElementsThanAnInt32Counts:
    """Only the rows past element 2³¹ are not zero. Zeros that nobody writes take no memory."""

    TAIL = np.random.default_rng(0).integers(-9, 10, (4096, 128)).astype(np.float32)
    TARGET = TAIL[:, 0] - 2 * TAIL[:, -1]

    @pytest.fixture(scope="class")
    @classmethod
    def data(cls):
        rows = 2**24 + len(cls.TAIL)
        X, y = np.zeros((rows, 128), np.float32), np.zeros(rows, np.float32)
        X[2**24 :], y[2**24 :] = cls.TAIL, cls.TARGET
        return X, y

    @pytest.fixture(autouse=True)
    def limits_may_be_reached(self):
        with unconverged():
            yield

    def test_predicting(self, data):
        model = fastml.MLPRegressor(4, max_iter=1).fit(self.TAIL, self.TARGET)
        assert_array_equal(model.predict(data[0])[2**24 :], model.predict(self.TAIL))

    def test_a_networks_gradient(self, data):
        network = fastml.Network([128, 4, 1], "tanh", random_state=0)
        found = network.loss_and_gradient(*data)[1][:512] * len(data[1]) / len(self.TAIL)
        expected = network.loss_and_gradient(self.TAIL, self.TARGET)[1][:512]
        assert_allclose(found, expected, 0, 1e-4 * abs(expected).max())

    @pytest.mark.parametrize(
        "parameters",
        [{}, {"solver": "sgd", "preprocess": None, "learning_rate_init": 0.3, "max_iter": 2}],
        ids=["least squares", "shuffled batches"],
    )
    def test_a_line(self, data, parameters):
        if parameters:
            parameters = parameters | {"batch_size": 4096, "learning_rate": "constant"}
        model = fastml.LinearRegressor(random_state=0, **parameters).fit(*data)
        assert_allclose(model.coef_, [1, *[0] * 126, -2], atol=1e-3)

    @pytest.mark.parametrize("name", ["Perceptron", "Pocket"])
    def test_a_perceptron(self, data, name):
        """Rows of zeros are negative, and so no mistakes."""
        limit = {"max_iter": 1} if name == "Perceptron" else {"max_updates": 5}
        model = getattr(fastml, name)(order="cyclic", preprocess=None, fit_intercept=False, **limit)
        expected = model.fit(self.TAIL, self.TARGET > 0).coef_
        assert_array_equal(model.fit(data[0], data[1] > 0).coef_, expected)
        assert_array_equal(model.predict(data[0])[2**24 :], model.predict(self.TAIL))

    def test_clusters(self, data):
        model = fastml.KMeans(3, random_state=0).fit(self.TAIL)
        assert_array_equal(model.predict(data[0])[2**24 :], model.predict(self.TAIL))

    def test_a_landscape(self, data):
        model = fastml.LinearRegressor(preprocess=None).fit(self.TAIL, self.TARGET)
        surface = fastml.loss_landscape(model, *data, parameters=0, axes=[0])
        assert_allclose(surface.values, np.sum(self.TAIL[:, 0] ** 2) / len(data[1]), 1e-5)
