"""Data-parallel training under torchrun. Rank 0 prepares the data and publishes; all ranks fit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits
from torch import distributed

_COLLECTIVE_TIMEOUT = timedelta(hours=12)  # The other ranks wait while rank 0 prepares the data.

Value = TypeVar("Value")


@contextmanager
def join_process_group() -> Iterator[bool]:
    """Yield whether this process is rank 0. A process started without torchrun is."""
    if not distributed.is_torchelastic_launched():
        yield True
        return
    if gpu_count := torch.cuda.device_count() if torch.cuda.is_available() else 0:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpu_count)
    if os.environ["WORLD_SIZE"] == os.environ["LOCAL_WORLD_SIZE"]:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    # NCCL rejects processes that share a GPU.
    backend = "cpu:gloo,cuda:nccl" if gpu_count >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo"
    distributed.init_process_group(backend, timeout=_COLLECTIVE_TIMEOUT)
    try:
        yield distributed.get_rank() == 0
    finally:
        distributed.destroy_process_group()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch and BLAS to one thread. To use more cores, start more processes.

    The matrices are small, so threads gain little, and on a loaded machine they spin-wait for
    many times the duration of the work.
    """
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(thread_count)


def broadcast_value(value: Value) -> Value:
    """Return rank 0's `value` in every process."""
    buffer = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(buffer, device=torch.device("cpu"))
    return buffer[0]


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed torch's generator, so all ranks and runs draw the same weights, and then restore it."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        yield
