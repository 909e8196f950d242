"""Text embeddings from a pretrained BERT-family encoder."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import torch
from filelock import FileLock
from numpy.typing import NDArray

from canship.core.errors import InvalidInputError
from canship.core.permissions import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE
from canship.core.settings.training import DEFAULT_TEXT_ENCODER

MAX_TOKENS = 64
_BATCH_SIZE = 64


def encode_texts(
    texts: pl.Series, encoder_name: str, home: Path, report_progress: Callable[[str], None]
) -> NDArray[np.float32] | None:
    """Return unit vectors [texts, dim], or None if no encoder is available.

    `encoder_name` is a hub name, a directory or `none`. Results are cached under `home`, so each
    text is encoded only once.
    """
    if encoder_name in ("", "none") or texts.is_empty():
        return None
    path = home / "cache" / f"text-{_compute_fingerprint(encoder_name)}.parquet"
    path.parent.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    keys = pl.DataFrame({"key": [hashlib.sha256(text.encode()).digest() for text in texts]})
    with FileLock(path.with_suffix(".lock"), mode=PRIVATE_FILE_MODE):
        cached = [pl.read_parquet(path)] if path.is_file() else []
        missing = keys.with_columns(text=texts).unique("key", maintain_order=True)
        if cached:
            missing = missing.join(cached[0], on="key", how="anti", maintain_order="left")
        if not missing.is_empty():
            missing = missing.sort(pl.col("text").str.len_chars(), maintain_order=True)
            vectors = _run_encoder(missing["text"].to_list(), encoder_name, report_progress)
            if vectors is None:
                return None
            cached.append(missing.select("key", vector=vectors))
            path.with_suffix(".part").touch(PRIVATE_FILE_MODE)
            pl.concat(cached).write_parquet(path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
    return keys.join(pl.concat(cached), on="key", maintain_order="left")["vector"].to_numpy()


def _compute_fingerprint(name: str) -> str:
    """Include modification times, since a directory's files can change under the same `name`."""
    files = sorted(Path(name).iterdir()) if Path(name).is_dir() else []
    state = [name, MAX_TOKENS, *((file.name, file.stat().st_mtime_ns) for file in files)]
    return hashlib.sha256(repr(state).encode()).hexdigest()[:16]


@torch.inference_mode()
def _run_encoder(
    texts: list[str], name: str, report_progress: Callable[[str], None]
) -> NDArray[np.float32] | None:
    try:
        from transformers import AutoModel, AutoTokenizer
    except ImportError:
        report_progress(
            'Skipping text embeddings of item names and reviews. To enable: pip install ".[text]"'
        )
        return None
    report_progress(f"Encoding {len(texts):,} texts with {name}.")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        encoder = AutoModel.from_pretrained(name).to(device).eval()
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        message = (
            f"The text encoder {name!r} failed to load: {cause} "
            "Set text_encoder to a hub name, a directory, or none."
        )
        if name != DEFAULT_TEXT_ENCODER:
            raise InvalidInputError(message) from error
        report_progress(f"Skipping text embeddings of item names and reviews. {message}")
        return None
    batches = []
    for start in range(0, len(texts), _BATCH_SIZE):
        tokens = tokenizer(
            texts[start : start + _BATCH_SIZE],
            padding=True,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        ).to(device)
        states = encoder(**tokens).last_hidden_state * tokens["attention_mask"].unsqueeze(2)
        batches.append(torch.nn.functional.normalize(states.sum(1).float()).cpu())
    return torch.cat(batches).numpy()
