import psutil

from canship.core.tables import STOCK


def test_statement_cache_memory_is_bounded(store):
    def measure_heap_after_queries(lengths):
        with store.begin_read() as transaction:
            for length in lengths:
                transaction.read_rows(STOCK, ("sku", [str(number) for number in range(length)]))
        return psutil.heap_info().heap_used

    baseline_bytes = measure_heap_after_queries(range(2_000, 2_020))
    assert measure_heap_after_queries(range(2_020, 2_100)) - baseline_bytes < 10e6
