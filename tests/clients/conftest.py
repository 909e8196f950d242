import pytest

from tests.support.gateway import serve_in_thread


@pytest.fixture(scope="module")
def gateway(new_trained_plant):
    """The gRPC address of a gateway on the sample plant."""
    with serve_in_thread(new_trained_plant()) as address:
        yield address
