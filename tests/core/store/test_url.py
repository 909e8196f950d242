import traceback

import pytest

from canship.core.errors import InvalidInputError, UnavailableError
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.store.url import parse_store_url
from tests.support.processes import find_free_port


@pytest.mark.parametrize(
    ("hosts", "expected_hosts", "expected_ports"),
    [
        ("a:5433,b:5434", "a,b", "5433,5434"),
        ("a,b", "a,b", ","),
        ("[::1]:5433,127.0.0.1", "::1,127.0.0.1", "5433,"),
    ],
)
def test_host_list_becomes_query_parameters(hosts, expected_hosts, expected_ports):
    url = parse_store_url(f"postgresql://user:p%40,s/s@{hosts}/plant?sslmode=require")
    assert (url.username, url.password, url.database) == ("user", "p@,s/s", "plant")
    assert url.query == {"host": expected_hosts, "port": expected_ports, "sslmode": "require"}


@pytest.mark.parametrize(
    ("template", "expected_error"),
    [
        ("u:SECRET@{host},{host}/d", UnavailableError),
        ("u:SECRET,SECRET@{host}/d", UnavailableError),
        ("u@{host},{host}/d?password=SECRET&sslpassword=SECRET", UnavailableError),
        ("u:SECRET@{host},127.0.0.1:port/d", InvalidInputError),
        ("u:SECRET@{host},/d", InvalidInputError),
        ("u:SECRET@SECRET@{host}/d", InvalidInputError),
        ("u:SECRET@SECRET/SECRET@{host}/d", InvalidInputError),
        ("u:SECRET/d", InvalidInputError),
        ("u:SECRET@/d?host=127.0.0.1,127.0.0.1&port=x,y", InvalidInputError),
    ],
)
def test_url_errors_redact_password(tmp_path, template, expected_error):
    url = "postgresql://" + template.format(host=f"127.0.0.1:{find_free_port()}")
    with pytest.raises(expected_error) as raised:
        Store(Settings(home=tmp_path, store_url=url))
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))
