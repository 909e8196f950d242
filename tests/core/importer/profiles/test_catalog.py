import pytest

PROFILE = """
tables = ["receipts"]
identify = ["Zlecenie", "Indeks"]
ignore = ["Magazyn"]

[headers]
sku = ["Indeks"]
ordered_quantity = ["Zamówiono"]
received_quantity = ["Przyjęto"]
status = ["Stan"]

[values.status]
open = ["Otwarte"]
draft = ["Szkic"]

[map]
due_on = "Termin"

[leave_out]
"sample" = "Zlecenie LIKE 'S%'"
"""
EXPORT = """
    Zlecenie,Indeks,Zamówiono,Przyjęto,Termin,Stan,Magazyn
    Z1,A,10,4,2026-06-05,Otwarte,1
    Z2,A,10,0,2026-06-05,Szkic,1
    S1,A,1,0,2026-06-05,Otwarte,1
    Z3,B,1,0,2026-06-05,OTWARTE,2
    """


def test_user_profile_adds_an_erp(importer):
    importer.write_file("import_profiles/acme.toml", PROFILE)
    (report,) = importer.import_paths(importer.write_file("zz.csv", EXPORT)).sources
    assert (report.profile, report.skipped) == ("acme", {"quote or draft": 1, "sample": 1})
    assert importer.read_rows("receipts", "sku,quantity") == ["A,6", "B,1"]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("tables = [", "not a valid profile"),
        ("identfy = []", "unknown field `identfy`"),
        ('tables = ["stocks"]', "unknown table 'stocks'"),
        ('tables = ["stock"]\nmap.due_on = "A"', "unknown column 'due_on'"),
        ('leave_out.x = "A IN (SELECT 1)"', "subqueries are not supported"),
        ('line_pattern = "("', "unterminated subpattern"),
    ],
)
def test_invalid_user_profile_is_rejected(importer, text, expected_error):
    importer.write_file("import_profiles/acme.toml", text)
    message = importer.get_error(stock="sku,on_hand\nA,1")
    assert "acme.toml" in message and expected_error in message
