"""RecTools' SASRec as a baseline. RecTools needs NumPy 1, so run this in a separate environment.

    python benchmarks/accuracy/sasrec.py ORDERS.csv CUTOFF OUTPUT.json

It writes each customer's top ten for each task, and the time to its best validation score.
"""

import copy
import json
import logging
import sys
import time
import warnings
import zlib
from pathlib import Path

import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.metrics import NDCG
from rectools.models import SASRecModel

MAX_EPOCHS = 24
EARLY_STOPPING_EPOCHS = 4


def create_silent_trainer(**_):
    return Trainer(
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        deterministic=True,
    )


def build_dataset(lines):
    """Use synthetic timestamps, so that the lines of one day keep their sequence."""
    timestamps = pd.Timestamp(0) + pd.to_timedelta(range(len(lines)), unit="s")
    return Dataset.construct(lines.assign(weight=1.0, datetime=timestamps).drop(columns="day"))


def recommend_top_k(model, lines, customers, only_new=False, k=10):
    data = build_dataset(lines)
    return model.recommend(
        customers, data, k, filter_viewed=only_new, on_unsupported_targets="ignore"
    )


def fit_sasrec(history):
    """Train with early stopping on the last order of 20% of the repeat customers."""
    days = history.groupby("user_id")["day"]
    is_sampled = history["user_id"].map(lambda customer: zlib.crc32(customer.encode()) % 5 == 0)
    is_validation = (
        is_sampled & (history["day"] == days.transform("max")) & (days.transform("nunique") > 1)
    )
    train, validation = history[~is_validation], history[is_validation]
    model = SASRecModel(n_factors=64, n_heads=2, lr=0.005, get_trainer_func=create_silent_trainer)
    data, cpu, wall, best = build_dataset(train), 0.0, 0.0, {"score": -1.0}
    for epoch in range(1, MAX_EPOCHS + 1):
        cpu, wall = cpu - time.process_time(), wall - time.perf_counter()
        model.fit_partial(data, 1, 1)
        cpu, wall = cpu + time.process_time(), wall + time.perf_counter()
        ranked = recommend_top_k(model, train, validation["user_id"].unique())
        score = NDCG(10, divide_by_achievable=True).calc(ranked, validation)
        print(f"epoch {epoch}: NDCG@10 {score:.4f} after {cpu:.0f} s of CPU", flush=True)
        if score > best["score"]:
            best = {"score": score, "epochs": epoch, "cpu_seconds": cpu, "wall_seconds": wall}
            weights = copy.deepcopy(model.torch_model.state_dict())
        elif epoch - best["epochs"] >= EARLY_STOPPING_EPOCHS:
            break
    model.torch_model.load_state_dict(weights)
    return model, best


def select_input_baskets(test_lines):
    first = test_lines[test_lines["day"] == test_lines.groupby("user_id")["day"].transform("min")]
    keys = first["user_id"] + ":" + first["item_id"]
    first = first.assign(crc=keys.map(lambda key: zlib.crc32(key.encode()))).sort_values("crc")
    return first[first.groupby("user_id").cumcount() % 2 == 0].drop(columns="crc")


def main(orders, cutoff, output):
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    seed_everything(0)
    rows = pd.read_csv(orders, dtype=str).sort_values("ordered_at", kind="stable")
    lines = pd.DataFrame(
        {"user_id": rows["customer_id"], "item_id": rows["sku"], "day": rows["ordered_at"].str[:10]}
    ).drop_duplicates()
    history, test_lines = lines[lines["day"] < cutoff], lines[lines["day"] >= cutoff]
    model, best = fit_sasrec(history)
    customers = sorted(set(history["user_id"]) & set(test_lines["user_id"]))
    baskets = select_input_baskets(test_lines)
    completions = recommend_top_k(model, pd.concat([history, baskets]), customers, k=200)
    completions = completions.merge(baskets, how="left", on=["user_id", "item_id"])
    ranked = {
        "next": recommend_top_k(model, history, customers),
        "new": recommend_top_k(model, history, customers, only_new=True),
        "complete": completions[completions["day"].isna()].groupby("user_id").head(10),
    }
    rankings = {
        task: top.groupby("user_id")["item_id"].agg(list).to_dict() for task, top in ranked.items()
    }
    Path(output).write_text(json.dumps({"training": best, "ranked": rankings}))


if __name__ == "__main__":
    main(*sys.argv[1:])
