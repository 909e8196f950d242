import sys

from canship.cli.context import print_line, print_table


def test_narrow_terminal_truncates_no_cell(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    print_table(("SKU", "Count"), [("x" * 30, "7" * 30)])
    output = capsys.readouterr().out
    assert (output.count("x"), output.count("7")) == (30, 30)


def test_markup_and_escape_codes_are_not_interpreted(capsys):
    text = "[b]A\x1b]0;B\x07"
    print_table(("SKU",), [(text,)])
    print_line(text)
    assert capsys.readouterr().out.split() == ["SKU", *["[b]A", "]0;B"] * 2]


def test_unicode_joiners_and_spaces_are_preserved(capsys):
    print_line(text := "A\u200cB\u00a0C\u3000D")
    assert capsys.readouterr().out == f"{text}\n"
