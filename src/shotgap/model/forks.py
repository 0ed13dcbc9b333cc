"""Predicting in a forked child, where torch would wait for ever for the threads that its parent had."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")

_FIRST_PROCESS = os.getpid()


@contextmanager
def one_thread_if_forked() -> Iterator[None]:
    if os.getpid() == _FIRST_PROCESS:
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def on_one_thread_if_forked(items: Iterator[Item]) -> Iterator[Item]:
    """For an iterator that does its work as it goes."""
    with one_thread_if_forked():
        yield from items
