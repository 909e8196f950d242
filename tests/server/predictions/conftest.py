from tests.support.plant import create_plant  # noqa: F401
