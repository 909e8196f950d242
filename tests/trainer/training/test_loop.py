from canship.core.settings import Settings
from canship.trainer.training.dataset import prepare_data
from canship.trainer.training.loop import Trainer
from tests.support.histories import build_kit_orders, build_training_data, ignore_progress


def test_refit_reaches_validation_score_of_best_epoch(monkeypatch):
    monkeypatch.setattr("canship.trainer.training.loop.MIN_IMPROVEMENT", 1)  # Epoch 1 is the best.
    settings = Settings(model="dsc-ncf-ids", max_epochs=2)
    dataset = prepare_data(
        build_training_data(orders=build_kit_orders()), settings, ignore_progress
    ).dataset
    trainer = Trainer(dataset, settings, high_regularization=False)
    score, epoch = trainer.fit(ignore_progress)
    assert epoch == 1
    trainer.refit_with_validation()
    assert sum(trainer.compute_validation_ndcg(dataset.validation).values()) / 3 > score - 0.01
