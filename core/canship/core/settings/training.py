from typing import Literal

from pydantic import BaseModel, Field

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class TrainingSettings(BaseModel):
    model: str = Field("dsc-ncf", description="Name of the ranking network to train.")
    seed: int = Field(0, ge=0, lt=2**32, description="Random seed of training.")
    max_epochs: int = Field(
        8, ge=1, le=1000, description="Maximum training epochs. Early stopping may use fewer."
    )
    embedding: Literal["item2vec", "sku2vec", "autoencoder"] = Field(
        "item2vec",
        description="Item embedding method. `autoencoder` also initializes id embeddings.",
    )
    item_vector: Literal["center", "sum", "concat"] = Field(
        "center",
        description="Item2Vec center vector, or its sum or concatenation with the context vector.",
    )
    cold_start: Literal["auto", "main", "meta-graph", "meta-behavior", "mcsr"] = Field(
        "auto", description="Method for cold-start customers. `auto` selects it on validation data."
    )
    text_encoder: str = Field(
        DEFAULT_TEXT_ENCODER,
        description="Hugging Face model name or directory that encodes item names and reviews. "
        "`none` disables text embeddings.",
    )
