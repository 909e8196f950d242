import pytest


def format_stock_csv(*quantities):
    return "sku;on_hand\n" + "".join(f"A{n};{text}\n" for n, text in enumerate(quantities))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (["1.234", "2,5"], ["1234", "2.5"]),
        (["1.234", "2.5"], ["1.234", "2.5"]),
        (["1,234", "1,234,567"], ["1234", "1234567"]),
        (["1,234", "0,125"], ["1.234", "0.125"]),
        (["1 234,5", "1\u00a0234", "1\u202f000"], ["1234.5", "1234", "1000"]),
        (["1'234.50", "1,00,000"], ["1234.5", "100000"]),
        (["5-", "(7)", "\u22123", "+4", "-0", "0012"], ["-5", "-7", "-3", "4", "0", "12"]),
        (["$1,200.00", "3.5 €", "-$2"], ["1200", "3.5", "-2"]),
        (["1e-05", "1.2E+03", ".5", "5."], ["0.00001", "1200", "0.5", "5"]),
        (["0.30000000000000004"], ["0.3"]),
        (["999999999999999.999999999"], ["999999999999999.999999999"]),
    ],
)
def test_localized_numbers_are_normalized(importer, source, expected):
    importer.import_tables(stock=format_stock_csv(*source))
    assert importer.read_rows("stock", "on_hand") == expected


@pytest.mark.parametrize(
    "text", ["NaN", "inf", "1e400", "12 pcs", "1,23,4", "--5", "#N/A", "1" * 16, "0.0000000001"]
)
def test_invalid_decimal_is_rejected(importer, text):
    message = importer.get_error(stock=format_stock_csv("1", text))
    problem = "spreadsheet error" if text == "#N/A" else "invalid decimal"
    assert f"row 3, column on_hand: {problem} '{text}'" in message


@pytest.mark.parametrize(("mark", "expected"), [(".", "1.234"), (",", "1234")])
def test_ambiguous_number_requires_decimal_option(importer, mark, expected):
    message = importer.get_error(stock=format_stock_csv("7", "1.234"))
    assert "row 3, column on_hand: '1.234' is ambiguous" in message
    assert "--decimal" in message
    importer.import_tables(stock=format_stock_csv("1.234"), decimal=mark)
    assert importer.read_rows("stock", "on_hand") == [expected]


def test_mixed_decimal_marks_are_rejected(importer):
    assert "'2,5' requires a decimal comma" in importer.get_error(
        stock=format_stock_csv("2.5", "2,5")
    )
    assert "invalid decimal '2.5'; expected a number such as 12 or 2,5" in importer.get_error(
        stock=format_stock_csv("2.5"), decimal=","
    )
