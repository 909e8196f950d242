from tests.support.plant import plant_of  # noqa: F401
