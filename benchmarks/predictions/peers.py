"""Fits BG/NBD and statsforecast, in an environment that needs no canship.

It reads one .npz file of inputs, and writes one of predictions by method.
"""

import sys
import warnings
from contextlib import redirect_stdout

import numpy as np


def predict_bg_nbd(frequency, recency, age, days):
    """Return the probability of an order within `days`. Times are in days since the first order."""
    from lifetimes import BetaGeoFitter
    from lifetimes.utils import ConvergenceError

    for penalty in (0.001, 0.01, 0.1, 1):
        try:
            with redirect_stdout(None):  # A failed fit prints the optimizer's state.
                model = BetaGeoFitter(penalty).fit(frequency, recency / 7, age / 7)
            break
        except ConvergenceError:
            continue
    shape, rate = model.params_["r"] + frequency, model.params_["alpha"] + age / 7
    alive = model.conditional_probability_alive(frequency, recency / 7, age / 7)
    return {"BG/NBD": np.asarray(alive) * (1 - (rate / (rate + days / 7)) ** shape)}


def predict_statsforecast(weekly):
    """Return the total of the next 4 weeks, from `weekly` [SKUs, weeks] and from 4-week sums."""
    from statsforecast import models

    shared = [
        *(models.SimpleExponentialSmoothing(a, f"SES {a}") for a in (0.1, 0.2, 0.3, 0.5, 0.8)),
        *(models.TSB(a, a, f"TSB {a}") for a in (0.1, 0.3)),
        *(models.SimpleExponentialSmoothingOptimized(), models.CrostonSBA(), models.ADIDA()),
    ]
    results = {}
    for weeks in (1, 4):
        series = weekly[:, weekly.shape[1] % weeks :].reshape(len(weekly), -1, weeks).sum(2)
        series = [np.trim_zeros(row, "f") if row.any() else row for row in series]
        averages = [models.WindowAverage(n, f"mean of {n}") for n in (4 // weeks, 12 // weeks)]
        for model in (*averages, *shared, *[models.AutoETS(model="ZNN")] * (weeks == 1)):
            minimum = 7 if isinstance(model, models.AutoETS) else getattr(model, "window_size", 2)
            totals = [
                model.forecast(row, 4 // weeks)["mean"].sum()
                if len(row) >= minimum
                else row.mean() * 4 / weeks
                for row in series
            ]
            results[f"statsforecast {model.alias}, {weeks}-week"] = np.clip(totals, 0, None)
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    inputs = dict(np.load(sys.argv[1]))
    predict = predict_statsforecast if "weekly" in inputs else predict_bg_nbd
    np.savez(sys.argv[2], **predict(**inputs))
