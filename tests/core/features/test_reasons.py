from datetime import date

import pytest

from canship.core.features.reasons import ReasonCode, build_reason


@pytest.mark.parametrize(
    ("encoded", "sentence"),
    [
        (
            (ReasonCode.DUE_FOR_REORDER, 21, 26),
            "Due for reorder: usually every 21 days, last 26 days ago.",
        ),
        ((ReasonCode.ORDERED_BEFORE, 1, 1), "Ordered once, 1 day ago."),
        ((ReasonCode.ORDERED_BEFORE, 12, 0), "Ordered on 12 days, most recently today."),
        ((ReasonCode.ORDERED_WITH, 1, 7), "Often ordered with SEAL: 7 orders held both."),
        ((ReasonCode.SIMILAR_TO, 1, 0), "Similar to SEAL."),
        (
            (ReasonCode.RISING_DEMAND, 9, 2),
            "Rising demand: 9 orders in the 28 days to 2026-03-02, up from 2.",
        ),
        ((ReasonCode.POPULAR, 1, 0), "In demand: 1 order in the 28 days to 2026-03-02."),
        ((ReasonCode.LOOKED_AT, 1, -2), "Looked at once, on 2026-03-04."),
    ],
)
def test_reason_sentence_includes_encoded_values(encoded, sentence):
    result = build_reason(*encoded, ["", "seal"], {"seal": "SEAL"}, date(2026, 3, 2))
    assert (result.code, result.sentence) == (encoded[0].name.lower(), sentence)
