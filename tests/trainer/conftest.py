import string

import pytest


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The directory of a BERT with random weights and a character-level tokenizer."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
    )
    directory = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    BertModel(config).save_pretrained(directory)
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(directory)
    return str(directory)
