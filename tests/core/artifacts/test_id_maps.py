import json

from canship.core.artifacts.id_maps import IdMaps


def test_json_keys_match_stored_bundles():
    assert json.loads(IdMaps(["", "A"], [""], [0.0, 2.0], [1.0, -1.0]).to_json()) == {
        "skus": ["", "A"],
        "customers": [""],
        "daily_demand": [0.0, 2.0],
        "plant_weights": [1.0, -1.0],
    }
