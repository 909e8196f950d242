"""Item2Vec: skip-gram with negative sampling, over orders and over each customer's sequence."""

import numpy as np
import polars as pl
from gensim.models import Word2Vec
from numpy.typing import NDArray

EMBEDDING_DIM = 32
MAX_ORDER_LINES = 12  # A longer order is shuffled and split, so any pair can be sampled.
SEQUENCE_WINDOW = 3
_TARGET_LINE_COUNT = 600_000  # A small history gets more epochs.
_MAX_EPOCHS = 10
_CHUNK_LINES = 500_000


class Item2Vec:
    """Trains incrementally in time order, so its vectors at a cutoff cannot leak later orders."""

    def __init__(self, item_count: int, line_count: int, vector_mode: str, seed: int) -> None:
        """`line_count` is the size of the whole history. `vector_mode` is `item_vector`'s value."""
        self._vector_mode = vector_mode
        self._epochs = int(np.clip(round(_TARGET_LINE_COUNT / line_count), 1, _MAX_EPOCHS))
        self._rng = np.random.default_rng(seed)
        self._counts = np.zeros(item_count, np.int64)
        self._fitted_until = -(2**31)
        self._model = Word2Vec(
            vector_size=EMBEDDING_DIM,
            sg=1,
            negative=5,
            ns_exponent=0.75,
            sample=0,
            min_count=1,
            shrink_windows=False,
            sorted_vocab=0,
            seed=seed,
            workers=1,  # Several workers would make the result nondeterministic.
        )
        self._model.build_vocab_from_freq(dict.fromkeys(range(item_count), 1))

    def fit_until(self, lines: pl.DataFrame, events: pl.DataFrame, cutoff: int) -> None:
        """Train on the `lines` and `events` from the previous call's `cutoff` to this epoch day."""
        is_new = pl.col("day").is_between(self._fitted_until, cutoff, "left")
        sequences = pl.concat(
            rows.filter(pl.col("day") < cutoff).select("customer", "day", "item")
            for rows in (events, lines)
        )
        self._counts += np.bincount(sequences.filter(is_new)["item"], minlength=len(self._counts))
        self._fitted_until = cutoff
        if not self._counts.any():
            return
        self._model.wv.expandos["count"][:] = self._counts
        self._model.make_cum_table()
        # Include a few earlier rows, to connect an order to the previous one.
        is_context = is_new.shift(-SEQUENCE_WINDOW).over("customer").fill_null(False)
        sequences = sequences.filter(pl.col("customer") >= 0)
        sequences = sequences.sort("customer", "day", maintain_order=True)
        sequences = sequences.filter(is_new | (is_context & is_new.any().over("customer")))
        new_lines = lines.filter(is_new)
        for epoch in range(self._epochs):
            alpha = 0.04 * (1 - epoch / (self._epochs + 1))
            self._train_epoch(sequences, ["customer", "day"], 1000, SEQUENCE_WINDOW, alpha)
            self._train_epoch(new_lines, ["order"], MAX_ORDER_LINES, MAX_ORDER_LINES, alpha)

    def get_vectors(self) -> NDArray[np.float32]:
        """Return [items, EMBEDDING_DIM], twice as wide for `concat`. Unseen items are zero."""
        center, context = self._model.wv.vectors, self._model.syn1neg
        modes = {"center": center, "sum": center + context, "concat": np.hstack([center, context])}
        vectors: NDArray[np.float32] = modes[self._vector_mode] * (self._counts > 0)[:, None]
        return vectors

    def _train_epoch(
        self, rows: pl.DataFrame, keys: list[str], max_length: int, window: int, alpha: float
    ) -> None:
        """A sentence is the `rows` that share `keys[0]`, sorted by the other `keys`.

        `alpha` is the learning rate.
        """
        chunk_index = pl.int_range(pl.len()).over(keys[0]) // max_length
        sentences = (
            rows.select(*keys, "item", shuffle_key=pl.Series(self._rng.random(len(rows))))
            .sort(*keys, "shuffle_key")
            .group_by(keys[0], chunk_index=chunk_index, maintain_order=True)
            .agg("item")["item"]
        )
        # Setting min_alpha_yet_reached suppresses gensim's warning about a rising learning rate.
        self._model.window, self._model.min_alpha_yet_reached = window, alpha
        chunk_size = 1 + len(sentences) * _CHUNK_LINES // max(len(rows), 1)
        sentences = sentences[self._rng.permutation(len(sentences))]
        for start in range(0, len(sentences), chunk_size):
            chunk = sentences[start : start + chunk_size].to_list()
            self._model.train(
                chunk, total_examples=len(chunk), epochs=1, start_alpha=alpha, end_alpha=alpha
            )
