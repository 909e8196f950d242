import asyncio

import pytest

from canship.server.batching import Batcher


def run_batcher(submit_requests):
    batches = []

    async def halve_numbers(numbers):
        batches.append(numbers)
        await asyncio.sleep(0)
        if "crash" in numbers:
            raise RuntimeError
        return [ValueError(number) if number % 2 else number // 2 for number in numbers]

    async def gather_results():
        futures = submit_requests(Batcher(halve_numbers, max_size=3))
        return await asyncio.gather(*futures, return_exceptions=True)

    results = asyncio.run(gather_results())
    return [
        type(value) if isinstance(value, BaseException) else value for value in results
    ], batches


def test_concurrent_requests_share_batch_and_fail_independently():
    results, batches = run_batcher(
        lambda batcher: [batcher.submit_request(number) for number in (2, 3, 4, 6)]
    )
    assert batches == [[2, 3, 4], [6]]
    assert results == [1, ValueError, 2, 3]


def test_failed_batch_does_not_affect_next_batch():
    results, _ = run_batcher(
        lambda batcher: [batcher.submit_request(value) for value in (2, "crash", 4, 6)]
    )
    assert results == [RuntimeError, RuntimeError, RuntimeError, 3]


def test_cancelled_request_is_not_processed():
    def submit_and_cancel(batcher):
        futures = [batcher.submit_request(number) for number in (2, 4)]
        futures[0].cancel()
        return futures

    assert run_batcher(submit_and_cancel) == ([asyncio.CancelledError, 2], [[4]])


def test_batch_is_delayed_only_under_load():
    sizes = []

    async def record_size(requests):
        sizes.append(len(requests))
        return requests

    async def run_scenario():
        batcher = Batcher(record_size, max_size=8, is_adaptive=True)
        for burst in (1, 8):
            await asyncio.gather(*map(batcher.submit_request, range(burst)))
            first = batcher.submit_request(0)
            await asyncio.sleep(0)
            await asyncio.gather(first, batcher.submit_request(1))

    asyncio.run(run_scenario())
    assert sizes == [1, 1, 1, 8, 2]


def test_closed_loop_callers_stay_in_one_batch(monkeypatch):
    monkeypatch.setattr("canship.server.batching._GATHER_SECONDS", 0.2)
    sizes = []

    async def record_size(requests):
        sizes.append(len(requests))
        await asyncio.sleep(0)
        return requests

    async def submit_repeatedly(batcher, delay_iterations):
        for _ in range(6):
            await batcher.submit_request(0)
            for _ in range(delay_iterations):
                await asyncio.sleep(0)

    async def run_scenario():
        batcher = Batcher(record_size, max_size=64, is_adaptive=True)
        await asyncio.gather(*(submit_repeatedly(batcher, caller) for caller in range(12)))

    asyncio.run(run_scenario())
    assert sizes == [12] * 6


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_single_request_is_not_delayed_after_load_ends(monkeypatch, is_cancelled):
    async def echo_requests(requests):
        if is_cancelled and len(requests) > 1:
            raise asyncio.CancelledError  # As a gRPC call does when its channel closes.
        return requests

    async def run_scenario():
        batcher = Batcher(echo_requests, max_size=8, is_adaptive=True)
        for number in range(8):
            batcher.submit_request(number)
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
        if not is_cancelled:
            monkeypatch.setattr("canship.server.batching._GATHER_SECONDS", 3600)
        return [await asyncio.wait_for(batcher.submit_request(number), 10) for number in range(2)]

    assert asyncio.run(run_scenario()) == [0, 1]
