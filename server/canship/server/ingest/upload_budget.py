"""Limits the rows and bytes that one upload, and all concurrent uploads, keep in memory."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from canship.core.errors import InvalidInputError, ResourceExhaustedError
from canship.core.settings.supply import SupplySettings

_Response = TypeVar("_Response")


class UploadBudget:
    """Used on the event loop only."""

    def __init__(self, settings: SupplySettings) -> None:
        self.max_rows = settings.max_upload_rows
        self.max_mib = settings.max_snapshot_mib
        self.reservations: set[UploadReservation] = set()

    @contextmanager
    def open_reservation(self) -> Iterator["UploadReservation"]:
        reservation = UploadReservation(self)
        self.reservations.add(reservation)
        try:
            yield reservation
        finally:
            # The rows of a cancelled call stay in memory until their commit has ended.
            if reservation.commit and not reservation.commit.done():
                reservation.commit.add_done_callback(
                    partial(self._release_cancelled_reservation, reservation)
                )
            else:
                self.reservations.remove(reservation)

    def _release_cancelled_reservation(
        self, reservation: "UploadReservation", commit: asyncio.Future[Any]
    ) -> None:
        self.reservations.remove(reservation)
        commit.exception()  # No caller is left to retrieve it, and asyncio would log it.


class UploadReservation:
    def __init__(self, budget: UploadBudget) -> None:
        self._budget = budget
        self.row_count = 0
        self.byte_count = 0
        self.commit: asyncio.Future[Any] | None = None

    def add_usage(self, row_count: int, byte_count: int) -> None:
        max_rows, max_mib = self._budget.max_rows, self._budget.max_mib
        self.row_count += row_count
        self.byte_count += byte_count
        if self.row_count > max_rows:
            raise InvalidInputError(
                f"The upload has more than {max_rows:,} rows. Split it (a snapshot by site), "
                "or raise the setting max_upload_rows."
            )
        if self.byte_count > max_mib * 2**20:
            raise InvalidInputError(
                f"The upload is larger than {max_mib} MiB. Split it (a snapshot by site), "
                "or raise the setting max_snapshot_mib."
            )
        reservations = self._budget.reservations
        if (
            sum(reservation.row_count for reservation in reservations) > max_rows
            or sum(reservation.byte_count for reservation in reservations) > max_mib * 2**20
        ):
            raise ResourceExhaustedError(
                f"Concurrent uploads together exceed max_upload_rows ({max_rows:,}) or "
                f"max_snapshot_mib ({max_mib}). Nothing was stored. Retry later."
            )

    async def wait_for_commit(self, commit: asyncio.Future[_Response]) -> _Response:
        self.commit = commit
        return await asyncio.shield(commit)
