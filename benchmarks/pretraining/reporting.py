"""Prints the results of random and pretrained initialization side by side."""

import numpy as np

from canship.trainer.metrics import compute_confidence_interval

SEEDS = range(5)


def print_header(metric: str) -> None:
    print(f"{metric:<22}{'random':>18}{'auto-encoder':>18}   change, with its 95% interval")


def print_row(name: str, random: list[float], pretrained: list[float]) -> None:
    """Print mean ± standard deviation over seeds, and the relative change, paired by seed."""
    means = (f"{np.mean(runs):.4f} ± {np.std(runs, ddof=1):.4f}" for runs in (random, pretrained))
    changes = np.array(pretrained) / random - 1
    low, high = compute_confidence_interval(changes)
    print(
        f"{name:<22}{''.join(f'{mean:>18}' for mean in means)}"
        f"   {changes.mean():+.1%} ({low:+.1%} to {high:+.1%})",
        flush=True,
    )
