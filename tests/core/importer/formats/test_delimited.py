import pytest


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le", "utf-8-sig", "shift_jis"])
def test_encoding_option_decodes_named_encoding(importer, encoding):
    importer.import_tables(items="sku\nШлиц\n".encode(encoding), encoding=encoding)
    assert importer.read_rows("items", "sku") == ["Шлиц"]


def test_invalid_encoding_is_rejected(importer):
    assert "--encoding utf-16-le" in importer.get_error(items="sku\nA\n".encode("utf-16-le"))
    assert "--encoding nonsense" in importer.get_error(items="sku\nA\n", encoding="nonsense")
    assert "--encoding" in importer.get_error(items=b"\x89PNG\x81\x00\xff")
