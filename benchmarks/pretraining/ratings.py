"""RMSE of predicted ratings, with id embeddings initialized from the auto-encoder and at random.

    python -m benchmarks.pretraining.ratings --data ml-100k.inter

The file is tab-separated with a header: customer, item, rating. Each seed splits it 80/10/10 into
training, validation and test. The networks are the product's, with only ids and a squared loss.
Each initialization uses the weight decay with the lowest validation RMSE on the first seed.
"""

import argparse
from pathlib import Path

import polars as pl
import torch

from benchmarks.pretraining.reporting import SEEDS, print_header, print_row
from canship.trainer.distributed import use_single_thread
from canship.trainer.embeddings.feedback import build_feedback_matrix
from canship.trainer.embeddings.pretraining import pretrain_embeddings
from canship.trainer.models import MODELS, id_embeddings
from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.ranking.batch import CandidateBatch

WEIGHT_DECAYS = (0, 1e-4, 2e-4, 4e-4)
BATCH_SIZE, LEARNING_RATE = 2048, 0.005
ZERO_INPUT_WIDTH = 64  # Narrower all-zero inputs would get large initial biases.
MAX_EPOCHS, EARLY_STOPPING_EPOCHS = 60, 3


class RatingSplit:
    def __init__(self, ratings, seed):
        self.seed = seed
        rows = ratings.sample(fraction=1, shuffle=True, seed=seed)
        self.customers, self.items, self.ratings = (column.to_torch() for column in rows)
        holdout_size = len(rows) // 10
        self.test, self.validation, self.training = torch.arange(len(rows)).tensor_split(
            [holdout_size, 2 * holdout_size]
        )
        self.mean = self.ratings[self.training].mean()
        self.min_rating, self.max_rating = self.ratings.aminmax()
        customers, items = int(self.customers.max()) + 1, int(self.items.max()) + 1
        domains, popularity = torch.zeros(customers, dtype=torch.long), torch.zeros(items)
        self.dimensions = NetworkDimensions(
            ZERO_INPUT_WIDTH,
            0,
            ZERO_INPUT_WIDTH,
            ZERO_INPUT_WIDTH,
            items,
            customers,
            domains,
            popularity,
        )
        (self.embeddings,) = pretrain_embeddings(
            [build_feedback_matrix(rows[2 * holdout_size :], (customers, items))], seed
        )

    def predict_ratings(self, network, rows):
        zeros = torch.zeros(len(rows), 2, ZERO_INPUT_WIDTH)
        items, customers = self.items[rows, None], self.customers[rows]
        batch = CandidateBatch(
            zeros[:, :1], zeros[:, 0], zeros[:, :1], zeros, items, customers, None
        )
        return self.mean + network(batch)[:, 0]

    @torch.no_grad()
    def compute_rmse(self, network, rows):
        predicted = self.predict_ratings(network, rows).clamp(self.min_rating, self.max_rating)
        return float((predicted - self.ratings[rows]).square().mean().sqrt())

    def train_and_evaluate(self, model, is_pretrained, decay):
        """Return the validation and test RMSE at the epoch with the lowest validation RMSE."""
        torch.manual_seed(self.seed)
        network = MODELS[model](self.dimensions)
        if is_pretrained:
            id_embeddings.initialize_id_embeddings(network, self.embeddings)
        optimizer = torch.optim.Adam(
            network.parameters(), LEARNING_RATE, weight_decay=decay, fused=True
        )
        epoch_errors = []
        while len(epoch_errors) < MAX_EPOCHS and (
            not epoch_errors or min(epoch_errors) in epoch_errors[-EARLY_STOPPING_EPOCHS:]
        ):
            for rows in self.training[torch.randperm(len(self.training))].split(BATCH_SIZE):
                optimizer.zero_grad()
                (
                    self.predict_ratings(network, rows) - self.ratings[rows]
                ).square().mean().backward()
                optimizer.step()
            epoch_errors.append(
                (self.compute_rmse(network, self.validation), self.compute_rmse(network, self.test))
            )
        return min(epoch_errors)


def compute_tuned_errors(splits, model, is_pretrained):
    first, decay = min(
        (splits[0].train_and_evaluate(model, is_pretrained, decay), decay)
        for decay in WEIGHT_DECAYS
    )
    return [
        first[1],
        *(split.train_and_evaluate(model, is_pretrained, decay)[1] for split in splits[1:]),
    ]


@use_single_thread()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    ratings = pl.read_csv(parser.parse_args().data, separator="\t").select(
        customer=pl.nth(0).rank("dense").cast(pl.Int64),
        item=pl.nth(1).rank("dense").cast(pl.Int64),
        rating=pl.nth(2).cast(pl.Float32),
    )
    splits = [RatingSplit(ratings, seed) for seed in SEEDS]
    print_header("RMSE")
    for model in ("nesvd", "autofm", "nefm"):
        print_row(
            model,
            *(
                compute_tuned_errors(splits, model, is_pretrained)
                for is_pretrained in (False, True)
            ),
        )


if __name__ == "__main__":
    main()
