"""NDCG@10 with id embeddings initialized from the auto-encoder, and at random.

    python -m benchmarks.pretraining.ranking --data DIR --cutoff DATE [--model NAME]...

All runs share their examples. The seed determines the auto-encoder, the weights and the batches.
"""

from dataclasses import replace

from benchmarks.accuracy.harness import create_parser, ignore_progress, load_training_data
from benchmarks.pretraining.reporting import SEEDS, print_header, print_row
from canship.core.dates import to_epoch_day
from canship.core.settings import load_settings
from canship.trainer.embeddings.feedback import FeedbackMatrixBuilder
from canship.trainer.embeddings.pretraining import pretrain_embeddings
from canship.trainer.evaluation.backtest import Backtest
from canship.trainer.evaluation.comparison import score_method
from canship.trainer.models import MODELS
from canship.trainer.trained_model import TrainedModel
from canship.trainer.training.dataset import prepare_data
from canship.trainer.training.loop import fit_scorer


def train_and_score(backtest, prepared, model, seed, embeddings):
    settings = load_settings(model=model, seed=seed, embedding="autoencoder")
    fitted = fit_scorer(
        replace(prepared.dataset, pretrained_embeddings=embeddings), settings, ignore_progress
    )
    return score_method(
        backtest,
        TrainedModel(backtest.training_data, prepared, *fitted).build_predictor().rank_items,
    )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="Default: nesvd, nefm.")
    options = parser.parse_args()
    models = options.model or ["nesvd", "nefm"]
    backtest = Backtest(load_training_data(options.data), options.cutoff)
    prepared = prepare_data(backtest.training_data, load_settings(), ignore_progress, models=models)
    days = to_epoch_day(prepared.validation_snapshot.cutoff), prepared.dataset.today
    matrices = [*map(FeedbackMatrixBuilder(backtest.training_data).build_matrix, days)]
    embeddings = {seed: pretrain_embeddings(matrices, seed) for seed in SEEDS}
    print_header("NDCG@10")
    for model in models:
        random = [train_and_score(backtest, prepared, model, seed, ()) for seed in SEEDS]
        pretrained = [
            train_and_score(backtest, prepared, model, seed, embeddings[seed]) for seed in SEEDS
        ]
        for task in backtest.cases:
            print_row(
                f"{model}: {task}",
                *([scores[task].ndcg for scores in runs] for runs in (random, pretrained)),
            )


if __name__ == "__main__":
    main()
