"""Write tests/saved/VERSION: a file of each case, and its answers. Run it before a release.

The folders of released versions are never written again: every later fastml must load them.
"""

import shutil
from pathlib import Path

import numpy as np
from model_zoo import AMOUNT, CASES, NUMBERS

import fastml

SAVED = Path(__file__).with_name("saved")


def answer(name, model):
    if name == "network":
        return model.forward(NUMBERS)
    return model.values if name == "surface" else CASES[name].answer(model)


def main():
    models = {name: case.fit() for name, case in CASES.items()}
    models["network"] = fastml.Network([3, 4, 2], "tanh", random_state=0)
    models["surface"] = fastml.error_surface(NUMBERS[:, 0], AMOUNT, w=range(3), b=range(4))
    folder = SAVED / fastml.__version__
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, model in models.items():
        fastml.save(model, folder / f"{name}.fastml")
    np.savez(folder / "answers.npz", **{name: answer(name, x) for name, x in models.items()})


if __name__ == "__main__":
    main()
