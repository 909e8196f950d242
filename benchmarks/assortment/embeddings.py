"""Compares SKU2Vec with Item2Vec."""

import time

import numpy as np
import polars as pl

from benchmarks.accuracy.harness import ignore_progress, import_into_home
from canship.core.dates import to_epoch_day
from canship.trainer.data.indexing import index_interactions
from canship.trainer.data.training_data import TrainingData
from canship.trainer.embeddings.item2vec import Item2Vec
from canship.trainer.embeddings.sku2vec import SKU2Vec
from canship.trainer.evaluation.backtest import Backtest
from canship.trainer.metrics import TOP_K, compute_confidence_interval, evaluate_rankings
from canship.trainer.trained_model import train_model

EMBEDDINGS = ("item2vec", "sku2vec")


def rank_items_by_basket_similarity(backtest, settings):
    """Yield a ranking per `complete` case, by cosine similarity to the basket's mean vector."""
    data = backtest.training_data
    lines, events = index_interactions(data.interactions, data.id_maps)
    if settings.embedding == "sku2vec":
        model = SKU2Vec(data.indexed_items["category"], len(lines) + len(events), settings.seed)
    else:
        model = Item2Vec(
            len(data.indexed_items), len(lines) + len(events), settings.item_vector, settings.seed
        )
    for cutoff in range(-6, 1):  # Month by month, as training does.
        day = to_epoch_day(backtest.cutoff) + 30 * cutoff
        model.fit_until(lines.filter(pl.col("day") < day), events.filter(pl.col("day") < day), day)
    vectors = model.get_vectors()
    is_seen = vectors.any(axis=1, keepdims=True)
    vectors = (vectors - vectors.sum(axis=0) / is_seen.sum()) * is_seen
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    for case in backtest.cases["complete"]:
        basket = [data.id_maps.item_index.get(sku, 0) for sku in case.query.basket]
        scores = vectors @ vectors[basket].sum(axis=0)
        scores[[0, *basket]] = -np.inf
        yield [data.id_maps.skus[item] for item in np.argsort(-scores)[:TOP_K]]


def compare_embeddings(home, options):
    """Measure NDCG@10 of the embeddings alone, or of the ranker that uses them as input."""
    settings = import_into_home(home, [options.data], text_encoder="none")
    backtest = Backtest(TrainingData.from_store(settings), options.cutoff)
    ndcg = {}
    for name in EMBEDDINGS:
        for seed in range(options.seeds):
            run_settings = settings.model_copy(update={"embedding": name, "seed": seed})
            start = time.process_time()
            if options.ranker:
                results = backtest.evaluate_method(
                    train_model(backtest.training_data, run_settings, ignore_progress)
                    .build_predictor()
                    .rank_items
                )
            else:
                ranked = list(rank_items_by_basket_similarity(backtest, run_settings))
                results = {
                    "complete": evaluate_rankings(
                        [case.labels for case in backtest.cases["complete"]],
                        ranked,
                        backtest.known_skus,
                    )
                }
            for task, (scores, *_) in results.items():
                ndcg.setdefault(task, {}).setdefault(name, []).append(scores)
            means = "  ".join(
                f"{task} {metrics.ndcg.mean():.4f}" for task, metrics in results.items()
            )
            print(
                f"{name}, seed {seed}: {means}  {time.process_time() - start:.0f} CPU s", flush=True
            )
    for task, by_name in ndcg.items():
        differences = np.mean(by_name["sku2vec"], axis=0) - np.mean(by_name["item2vec"], axis=0)
        low, high = compute_confidence_interval(differences)
        print(
            f"{task}, sku2vec minus item2vec: {differences.mean():+.4f} ({low:+.4f} to {high:+.4f})"
        )
