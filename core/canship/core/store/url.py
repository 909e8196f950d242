"""Parses `store_url`, including libpq's multi-host form, which SQLAlchemy's parser rejects."""

import re

import sqlalchemy as sa

from canship.core.errors import InvalidInputError

INVALID_URL_MESSAGE = (
    "store_url must look like postgresql://USER:PASSWORD@HOST[:PORT][,HOST[:PORT]]/DATABASE or "
    "sqlite:///PATH. Write @ in a password or database name as %40."
)

# After an unescaped @ in the password, its remainder would be reported as a host or a database.
_POSTGRESQL_URL = re.compile(
    r"(?P<prefix>postgres(?:ql)?(?:\+\w+)?://(?:[^:/]*(?::[^@]*)?@)?)"
    r"(?P<hosts>[^/?@]*)(?P<suffix>(?:/[^?@]*)?(?:\?.*)?)"
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:\[\]]+))(?::(?P<port>[0-9]+))?")


def parse_store_url(text: str) -> sa.URL:
    """Return a URL in which a host list has become the query parameters `host` and `port`."""
    try:
        return _parse_postgresql_url(text) if text.startswith("postgres") else sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInputError(INVALID_URL_MESSAGE) from None  # The cause may quote the password.


def redact_url(url: sa.URL) -> str:
    """Omit the password, and all query parameters but `host` and `port`: others may be secret."""
    query = {name: value for name, value in url.query.items() if name in ("host", "port")}
    return url.set(query=query).render_as_string(hide_password=True).replace("%2C", ",")


def _parse_postgresql_url(text: str) -> sa.URL:
    parts = _require_full_match(_POSTGRESQL_URL, text)
    if "," not in parts["hosts"]:
        return sa.make_url(text)
    hosts = [_require_full_match(_HOST, host) for host in parts["hosts"].split(",")]
    names = ",".join(host["ipv6"] or host["name"] for host in hosts)
    ports = ",".join(host["port"] or "" for host in hosts)
    url = sa.make_url(parts["prefix"] + parts["suffix"])
    return url.update_query_dict({"host": names, "port": ports})


def _require_full_match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise ValueError(f"expected a match of {pattern.pattern}")
