"""The manual's commands run as written, and all that it names exists.

A page's `sh` blocks run in order, on the trained sample plant. A block that opens with
`sh not-run` (too slow, or in need of a download), or with `sh own-test`, is only checked for names.
"""

import json
import re
import runpy
import shlex
import shutil
import tomllib

import polars as pl
import pytest
import typer

from canship.cli.main import app
from canship.core.settings import Settings
from canship.core.tables import TABLES
from tests.support.importing import EXPORTS, ORDERS_HEADER
from tests.support.manual import PAGES, ROOT, Terminal, find_code_blocks, split_commands

RUNNABLE_PAGES = [name for name, text in PAGES.items() if find_code_blocks(text, "sh")]
EMPTY_HOME_PAGES = ("README.md", "importing.md")
EXPORT_FILES = {
    "sales.csv": "Auftragsnummer;Kunde;Teil;Menge (Stück);Datum\n1;C1001;SEL-101;2;14.01.2026",
    "VBAP.csv": "VBELN,MATNR,KWMENG\n2,SEL-101,3",
    "VBAK.csv": "VBELN,KUNNR,AUDAT\n2,C1001,20260114",
    "items.csv": "sku,price\nSEL-101,on request",
    "bins.csv": "Item Code,Warehouse,Actual Qty\nSEL-101,Stores - AC,5\nSEL-101,Rejected - AC,25",
    "bulky.csv": "sku\nPMP-101",
    "orders.csv": f"{ORDERS_HEADER}\n3,C1001,SEL-101,1,2026-01-14\n3,C1001,A,many,2026-01-14",
}


@pytest.fixture
def home_with_exports(new_trained_plant):
    """The trained plant's home, and in it the files that the manual refers to."""
    home = new_trained_plant().home
    for name, text in EXPORT_FILES.items():
        (home / name).write_text(text, "utf-8")
    shutil.copy(EXPORTS / "sap_list.txt", home / "VA05.txt")
    orders = pl.read_csv(home / "tables/orders.csv", infer_schema=False)
    orders.filter(pl.col("customer_id") <= "C1012").write_excel(home / "orders.xlsx")
    for directory in ("export", "erp"):
        (home / directory).mkdir()
    for name in ("stock", "receipts", "demand", "load"):
        rows = pl.read_csv(home / f"tables/{name}.csv", infer_schema=False)
        rows.write_csv(home / f"export/{name}.csv")
        rows.drop("unit", strict=False).write_csv(home / f"{name}.csv")
        rows.rename({"site": "Warehouse"} if name == "stock" else {}).write_csv(
            home / f"erp/{name}.csv"
        )
    return home


def clear_home(home):
    (home / "canship.db").unlink()
    for directory in ("model_repository", "tables"):
        shutil.rmtree(home / directory)
    return home


@pytest.mark.parametrize("page", RUNNABLE_PAGES)
def test_documented_commands_succeed(home_with_exports, page):
    with Terminal(
        clear_home(home_with_exports) if page in EMPTY_HOME_PAGES else home_with_exports
    ) as terminal:
        for command in split_commands(*find_code_blocks(PAGES[page], "sh")):
            terminal.run_command(command)
    if page == "serving.md":
        output = "\n".join(terminal.outputs)
        assert '"SERVING"' in output and '"PROMISE_STATE_HELD"' in output
        assert len(json.loads(terminal.outputs[0])["items"]) == 3
        for name in re.findall(r"`(canship_\w+)`", PAGES[page]):
            assert f"# TYPE {name}" in output


def test_import_prints_documented_output(home_with_exports):
    with Terminal(clear_home(home_with_exports), now="2026-06-01") as terminal:
        for block in find_code_blocks(PAGES["importing.md"], "console"):
            command, _, expected = block.removeprefix("$ ").partition("\n")
            assert terminal.run_command(command, may_fail=True) == expected


def list_documented_commands():
    """Yield (page, command) for each command in a code block or in inline code."""
    for page, text in PAGES.items():
        shell = split_commands(*find_code_blocks(text, "sh.*"))
        for command in (*shell, *re.findall(r"`((?:canship|python -m|make|pip) [^`]+)`", text)):
            yield page, " ".join(command.split())


def find_unknown_cli_arguments(words):
    command, options = typer.main.get_command(app), {"--help"}
    for word in words:
        options.update(name for each in command.params for name in each.opts + each.secondary_opts)
        subcommands = getattr(command, "commands", {})
        if word in subcommands:
            command = subcommands[word]
        elif (word.startswith("--") and word not in options) or (subcommands and word.isalpha()):
            yield word


def find_unknown_module_options(name, *words):
    path = ROOT / name.replace(".", "/")
    files = [*path.glob("*.py"), *path.parent.glob(f"{path.name}.py")]
    source = "".join(file.read_text() for file in files)
    for shared in re.findall(r"from (\S+) import .*create_parser", source):
        source += (ROOT / f"{shared.replace('.', '/')}.py").read_text()
    options = [word for word in words if word.startswith("--") and word != "--help"]
    return [option for option in options if f'"{option}"' not in source] if files else [name]


def find_unknown_arguments(command):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    match [word.strip("[]") for word in shlex.split(command.replace("'", ""))]:
        case ["canship", *words]:
            return find_unknown_cli_arguments(
                re.sub(r"--home \S+", "--home", " ".join(words)).split()
            )
        case ["docker", "compose", "run", *words]:
            return find_unknown_cli_arguments(words[words.index("gateway") + 1 :])
        case ["python", "-m", *words]:
            return find_unknown_module_options(*words)
        case ["make", target, *_]:
            return [] if f"\n{target}:" in (ROOT / "Makefile").read_text() else [target]
        case ["pip", *_]:
            extras = ",".join(re.findall(r"\.\[(.*?)\]", command)).split(",")
            return set(extras) - {"", *project["optional-dependencies"]}
    return []


def test_documented_commands_and_options_exist():
    assert list(find_unknown_arguments("canship trian")) == ["trian"]
    assert list(find_unknown_arguments("canship models prune --kep 2")) == ["--kep"]
    assert [
        (page, c, word)
        for page, c in list_documented_commands()
        for word in find_unknown_arguments(c)
    ] == []


def test_shell_blocks_have_known_info_strings():
    kinds = {kind for text in PAGES.values() for kind in re.findall(r"```((?:ba)?sh.*)", text)}
    assert kinds <= {"sh", "sh not-run", "sh own-test"}


def test_settings_page_is_current_and_complete():
    render_page = runpy.run_path(f"{ROOT}/docs/generate_settings.py")["render_page"]
    assert PAGES["settings.md"] == render_page(), "Run `make settings-page`."
    names = re.findall(r"^\| `(\w+)`", PAGES["settings.md"], re.MULTILINE)
    assert sorted(names) == sorted(Settings.model_fields)


def test_all_table_columns_are_documented():
    words = set(re.findall(r"\w+", PAGES["tables.md"]))
    assert {name for table in TABLES.values() for name in (table.name, *table.schema)} <= words


def test_architecture_paths_exist():
    paths = re.findall(r"`([\w.]+/[\w./]*)`", PAGES["architecture.md"])
    assert "core/canship/core/tables.py" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def is_valid_link(page, link):
    target, _, anchor = link.partition("#")
    path = ROOT / ("" if page in ("README.md", "CHANGELOG.md") else "docs") / (target or page)
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.+)", path.read_text().lower(), re.MULTILINE)
    return anchor in (re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings)


def test_internal_links_resolve():
    assert not is_valid_link("README.md", "#no-such-heading")
    pages = PAGES | {"CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text()}
    links = [
        (page, link)
        for page, text in pages.items()
        for link in re.findall(r"\]\((?!https?:)([^)]+)", text)
    ]
    assert [link for link in links if not is_valid_link(*link)] == []
