import os

import pytest

from tests.support.proxy import faulty_proxy


@pytest.fixture
def proxy(bucket):
    with faulty_proxy(os.environ["AWS_ENDPOINT_URL"]) as server:
        yield server
