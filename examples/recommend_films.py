"""Abstract features: learn tastes from nothing but ids and ratings, which are generated here."""

import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import fastml

GENRES = ["comedy", "horror", "western"]
rng = np.random.default_rng(0)
films = np.array([f"{GENRES[film % 3]} {film}" for film in range(150)])
tastes = rng.normal(size=(500, 3))  # of each user for each genre; the model never sees them
user, film = rng.integers(500, size=20_000), rng.integers(150, size=20_000)
stars = rng.normal(3 + tastes[user, film % 3], 0.4).round().clip(1, 5)

X, X_test, y, y_test = train_test_split(np.column_stack([user, films[film]]), stars, random_state=0)
for factors in (0, 16):  # 0 leaves only the biases
    model = fastml.MatrixFactorization(factors, random_state=0).fit(X, y)
    print(f"{factors:2} factors: RMSE {root_mean_squared_error(y_test, model.predict(X_test)):.2f}")

print("For user 7:", *model.recommend(7, n=3).items, sep="\n  ")
model.add_user("newcomer", {"horror 1": 5, "horror 4": 5, "comedy 0": 1, "western 2": 2})
print("For a newcomer who likes horror:", *model.recommend("newcomer", n=3).items, sep="\n  ")
