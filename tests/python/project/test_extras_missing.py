"""The adapters where their frameworks are not installed."""

import sys

import ortet
import pytest
from support import run_host


@pytest.mark.parametrize(
    "module, extra",
    [
        ("ray", "ray"),
        ("adapters.deepagents", "deepagents"),
        ("adapters.openai_agents", "openai-agents"),
        ("adapters.pydantic_ai", "pydantic-ai"),
        ("adapters.inspect_ai", "inspect-ai"),
        ("adapters.smolagents", "smolagents"),
    ],
)
def test_the_error_names_the_extra(module, extra):
    script = f"""
        import sys
        sys.path = [folder for folder in sys.path if "site-packages" not in folder]
        import ortet
        assert not {{"ortet.ray", "ortet.adapters"}} & {{*sys.modules}}
        try:
            import ortet.{module}
        except ImportError as error:
            print(error)
    """
    assert f"pip install '.[{extra}]'" in run_host(script)


def test_ray_is_imported_on_first_use(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match=r"ortet\[ray\]"):
        ortet.ray.map(None, [])
