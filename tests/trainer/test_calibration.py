from types import SimpleNamespace

import pytest
import torch

from canship.trainer.calibration import fit_calibrator

EXAMPLE_COUNT, WIDTH = 2000, 24


class StubExamples(SimpleNamespace):
    def __len__(self):
        return EXAMPLE_COUNT

    def get_batch(self, rows, _):
        batch = SimpleNamespace(scores=self.scores[rows], items=self.items[rows])
        return batch, torch.zeros(len(rows), WIDTH, 1)


def calibrate_scores(scores, context, labels):
    items = torch.ones(EXAMPLE_COUNT, WIDTH)
    examples = StubExamples(scores=scores, items=items, context=context, in_next_order=labels)
    model = SimpleNamespace(scorer=lambda batch: batch.scores, supply_weights=torch.zeros(1))
    return fit_calibrator(model, examples)(scores, items, context)


def test_calibrator_recovers_probabilities_from_scaled_and_shifted_scores():
    torch.manual_seed(0)
    context, log_shares = (
        torch.randn(EXAMPLE_COUNT, 1),
        torch.randn(EXAMPLE_COUNT, WIDTH).log_softmax(1),
    )
    expected = torch.sigmoid(1.5 * log_shares + context + 3)
    scores = log_shares + 10 * torch.randn(EXAMPLE_COUNT, 1)
    actual = calibrate_scores(scores, context, expected.bernoulli()).sigmoid()
    assert (actual - expected).abs().mean() < 0.01


@pytest.mark.parametrize("label_count", [0, WIDTH // 2, WIDTH])
def test_calibrator_preserves_ranking_even_if_labels_contradict_it(label_count):
    scores = torch.arange(WIDTH).float().expand(EXAMPLE_COUNT, -1)
    logits = calibrate_scores(scores, torch.zeros(EXAMPLE_COUNT, 1), scores < label_count)
    assert (logits.diff() > 0).all()
