"""Large table uploads, and a process's peak resident memory (Linux only)."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import grpc

from canship.server.transport.methods import METHODS
from canship.v1 import ingest_pb2 as api

CHUNK_ROW_COUNT = 10_000
AS_OF = "2026-03-01T10:00:00Z"

Call = tuple[str, list[bytes]]  # The method's name, and its serialized messages.


def build_table(name: str, columns: str, rows: Sequence[Sequence[str]]) -> api.TableRows:
    return api.TableRows(
        table=name, columns=columns.split(), rows=(api.TableRow(cells=row) for row in rows)
    )


def build_unary_calls(row_count: int, call_count: int = 1) -> list[list[Call]]:
    stock = build_table("stock", "sku on_hand", [(f"{n:05x}", "1") for n in range(row_count)])
    body = api.PutSnapshotRequest(as_of=AS_OF, tables=[stock]).SerializeToString()
    ids = (api.PutSnapshotRequest(request_id=str(n)).SerializeToString() for n in range(call_count))
    return [[("PutSnapshot", [request_id + body]) for request_id in ids]]


def build_empty_row_calls() -> list[list[Call]]:
    stock = api.TableRows.FromString(b"\x1a\x00" * 8_000_000)
    request = api.PutMasterDataRequest(request_id="r", tables=[stock])
    return [[("PutMasterData", [request.SerializeToString()])]]


def build_plant_calls(site_count: int, sku_count: int, line_count: int) -> list[list[Call]]:
    """Two streamed snapshots in sequence, the second of which changes every row."""

    def generate_chunks(version: int) -> Iterator[api.StreamSnapshotRequest]:
        stock = [
            (f"SKU-{sku:07}", f"SITE-{site}", str(sku % 900 + version))
            for site in range(site_count)
            for sku in range(sku_count)
        ]
        demand = [
            (f"SKU-{n % sku_count:07}", "SITE-0", str(version), "2026-03-09", f"SO-{n // 5:07}")
            for n in range(line_count)
        ]
        yield api.StreamSnapshotRequest(chunk={"request_id": str(version), "as_of": AS_OF})
        for name, columns, rows in (
            ("stock", "sku site on_hand", stock),
            ("demand", "sku site quantity due_on reference", demand),
        ):
            for start in range(0, len(rows), CHUNK_ROW_COUNT):
                table = build_table(name, columns, rows[start : start + CHUNK_ROW_COUNT])
                yield api.StreamSnapshotRequest(chunk={"tables": [table]})
        yield api.StreamSnapshotRequest(last=True)

    return [
        [("StreamSnapshot", [chunk.SerializeToString() for chunk in generate_chunks(version)])]
        for version in (1, 2)
    ]


# Each builds a sequence of steps. The calls of one step are concurrent.
SCENARIOS: dict[str, Callable[[], list[list[Call]]]] = {
    "short-rows-16-mib": partial(build_unary_calls, 1_350_000),
    "short-rows-at-limit": partial(build_unary_calls, 1_000_000),
    "empty-rows-16-mib": build_empty_row_calls,
    "concurrent": partial(build_unary_calls, 250_000, call_count=12),
    "plant": partial(build_plant_calls, 5, 100_000, 250_000),
    "plant-at-limit": partial(build_plant_calls, 5, 150_000, 250_000),
}


def read_peak_megabytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 // 10**6


def send_call(channel: grpc.Channel, call: Call) -> str:
    name, messages = call
    try:
        channel.stream_unary(METHODS[name].path)(iter(messages), timeout=600)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"
