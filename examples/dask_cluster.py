"""Scale out on Dask: a grid search, a stream of partitions, and a landscape in tiles.

fastml has no scheduler of its own. Its models are small and can be pickled, so they travel to the
data. This starts two worker processes; for a real cluster, give `Client` its address instead.
Needs `pip install 'dask[dataframe,distributed]'`.
"""

import copy
import dataclasses

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

import fastml


def local_cluster():
    return LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def flats(seed, rows=2000):
    """One partition of a made-up table. Yours might come from `dd.read_parquet`."""
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(20, 150, rows), rng.uniform(0, 50, rows)
    city = rng.choice(["Taipei", "Tainan", "Hualien"], rows)
    rent = area * np.where(city == "Taipei", 900, 400) * (1 - age / 100) + rng.normal(0, 1e3, rows)
    return pd.DataFrame({"area": area, "age": age, "city": city, "rent": rent})


def columns(table):
    return table.drop(columns="rent"), table["rent"]


def grid_search(search, table):
    """Each fit is a task."""
    with joblib.parallel_config(backend="dask", n_jobs=-1):
        return search.fit(*columns(table))


def learn(model, partition):
    # Dask may run a task twice, so the model that it was given has to stay as it is.
    return copy.copy(model).partial_fit(*columns(partition))


def stream(model, table):
    """The model visits the partitions in order. Workers read ahead while it trains."""
    for partition in table.to_delayed():
        model = dask.delayed(learn)(model, partition)
    return model.compute()


def landscape(model, table, axes, tiles):
    """A cell's value does not depend on the others, so each strip of the grid is a task."""
    shared = [dask.delayed(part, traverse=False) for part in (model, *columns(table))]
    strips = dask.compute(
        *(
            dask.delayed(fastml.loss_landscape)(*shared, axes=[strip, axes[1]], random_state=0)
            for strip in np.array_split(axes[0], tiles)
        )
    )
    values = np.vstack([strip.values for strip in strips])
    return dataclasses.replace(strips[0], values=values, axes=tuple(axes))


def main():
    # The cluster supplies the parallelism, so each fit takes one thread.
    model = fastml.MLPRegressor(n_jobs=1, random_state=0)
    sample, unseen = flats(100), flats(101)
    with local_cluster() as cluster, Client(cluster):
        grid = {"hidden_layer_sizes": [(4,), (32,), (32, 32)]}
        search = grid_search(GridSearchCV(model, grid, cv=2, refit=False), sample)
        print(f"Grid search: {search.best_params_}, R² {search.best_score_:.3f}")

        model = stream(model.set_params(**search.best_params_), dd.from_map(flats, range(20)))
        print(f"Stream: {model.n_updates_} updates, R² {model.score(*columns(unseen)):.3f}")

        print(landscape(model, sample, [np.linspace(-1, 1, 41)] * 2, tiles=4))


if __name__ == "__main__":
    main()
