"""Active learning: let the model choose which digits get a label, twenty at a time."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastml

pool, X_test, answers, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model, asked = fastml.LinearClassifier(), []
print("labels  chosen  random")
for count in range(20, 121, 20):
    asked += fastml.select_queries(model, pool, 20, exclude=asked, random_state=0).tolist()
    model.fit(pool[asked], answers[asked])  # in real use, someone labels the new rows first
    rival = fastml.LinearClassifier().fit(pool[:count], answers[:count])  # the pool is shuffled
    print(f"{count:6}  {model.score(X_test, y_test):6.1%}  {rival.score(X_test, y_test):6.1%}")
