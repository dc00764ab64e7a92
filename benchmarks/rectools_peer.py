"""RecTools' SASRec on a published split, for sasrec.py. It runs in an environment of its own, without aghe.

    python rectools_peer.py FOLDER SETTINGS_AS_JSON SECONDS

After every few passes it writes the lists for the validation and the test part, and a line in `checks.csv`.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from pytorch_lightning import seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

K = 10
PASSES_A_CHECK = 5


def dataset_of(links: pd.DataFrame) -> Dataset:
    links = links.rename(columns={"user": "user_id", "item": "item_id"})
    return Dataset.construct(links.assign(weight=1.0, datetime=pd.to_datetime(links.time, unit="D")))


def main(folder: Path, settings: dict[str, object], limit: float) -> None:
    train, validation = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "validation"))
    histories = {"validation": dataset_of(train), "test": dataset_of(pd.concat([train, validation]))}
    seed_everything(0)
    model = SASRecModel(**settings)
    checks = []
    passes = 0
    seconds = 0.0
    while seconds < limit:
        start = time.perf_counter()
        model.fit_partial(histories["validation"], PASSES_A_CHECK, PASSES_A_CHECK)
        seconds += time.perf_counter() - start
        passes += PASSES_A_CHECK
        for part, dataset in histories.items():
            lists = model.recommend(train.user.unique(), dataset, K, filter_viewed=True)
            lists.rename(columns={"user_id": "user", "item_id": "item"}).to_csv(f"{part}-{passes}.csv", index=False)
        checks.append({"passes": passes, "seconds": seconds})
        pd.DataFrame(checks).to_csv("checks.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), float(sys.argv[3]))
