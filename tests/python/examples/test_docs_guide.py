"""The examples of the guide and the recipes; see manual.py."""

from pathlib import Path

import pytest
from manual import examples_of


def test_guide():
    with examples_of("guide.md") as page:
        page.shell("Install", {"pip install .": ":"})  # `make test-packaging` runs pip.
        page.python("Run code")
        page.python("Run code")
        page.python("When the code is wrong", failures=["exception"])
        assert "Traceback" in str(page["result"].error)
        page.python("When the code is wrong", failures=["timeout"])
        page.python("Work with files")
        page.python("Work with files", failures=["exception"])
        page.python("Give it tools")
        page.python("Give it tools", failures=["exception"])
        assert page["refund"].__doc__ in page["shop"].describe()
        page.python("Set rules for the tools", failures=["exception"])
        page.python("Set rules for the tools")
        page.python("Fork")
        page.python("Fork")
        page.python("Save and load")
        page.python("Save and load")
        page.shell("Save and load")
        page.python("Record and replay")
        page.python("Record and replay")


@pytest.mark.full
def test_recipes():
    with examples_of("recipes.md") as page:
        fresh_names = dict(page.names)

        def run_alone(section, **options):
            page.names = dict(fresh_names)
            del page.names["ortet"]
            return page.python(section, **options)

        # The first reply fails after a call, so that the loop's second half runs too.
        failing = """return "tools.orders('ada')[7]" if "IndexError" not in prompt else "[tools"""
        run_alone("Code mode", replace={'return "[tools': failing}, failures=["exception"])
        assert "It made the calls [('orders', {'customer': 'ada'})]" in page["prompt"]

        run_alone("Data analysis")
        assert Path("units.png").read_bytes().startswith(b"\x89PNG")
        assert page["revenue"].value.idxmax() == "north"

        run_alone("Grading", failures=["timeout"])

        printed = run_alone("A coding agent", failures=["exit", "exit"])
        assert printed.strip() == page.text("A coding agent", "diff").strip()
        assert "width * height" in Path("repo/shapes.py").read_text()
