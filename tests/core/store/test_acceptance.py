from canship.core.store import acceptance


def test_accepted_lines_count_once_and_only_if_offered(any_store):
    first, second = (acceptance.create_recommendation_id(3, ["A", "B"]) for _ in range(2))
    lines = [(first, "A"), (first, "A"), (first, "C"), (second, "A"), (second, "B")]
    with any_store.begin_write() as transaction:
        acceptance.record_accepted_lines(
            transaction, [*lines, ("", "A"), (first[:-3], "B"), ("garbled", "A")]
        )
        acceptance.record_accepted_lines(
            transaction, [(first, "A"), (acceptance.create_recommendation_id(4, ["A"]), "A")]
        )
        assert acceptance.count_accepted_lines(transaction) == {3: 3, 4: 1}


def test_offered_line_counts_accumulate(any_store):
    with any_store.begin_write() as transaction:
        acceptance.add_offered_lines(transaction, {1: 10, 2: 5})
        acceptance.add_offered_lines(transaction, {2: 7})
        assert acceptance.count_offered_lines(transaction) == {1: 10, 2: 12}
