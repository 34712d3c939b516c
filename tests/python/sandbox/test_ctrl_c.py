"""Ctrl-C may strike the binding between any two of its steps."""

import pytest
from support import PATIENCE, run_host


@pytest.mark.parametrize("has_threads", [False, True])
def test_ctrl_c_at_any_point_spoils_no_later_tool_call(has_threads):
    script = f"""
        import itertools, sys, ortet
        from ortet._calls import workers
        async def later(): return 1
        tools = {{"later": later, "apart": ortet.Tool(lambda: 2, "apart", inline=False)}}
        box = ortet.Sandbox(tools=tools, limits=ortet.Limits(timeout={PATIENCE}, tool_wait=20))
        code = "tools.later() + tools.apart()"
        box.python(code).check()
        for nth in itertools.count():
            events = itertools.count()
            def strike(frame, event, _):
                # Python looks for signals at these points.
                if event in ("call", "c_return") and next(events) == nth:
                    raise KeyboardInterrupt
            if not {has_threads}:
                workers._forget_threads()
            try:
                sys.setprofile(strike)
                box.python(code)
            except KeyboardInterrupt:
                pass
            except RuntimeError as error:  # from Thread.start(), which is not proof against it
                assert isinstance(error.__context__, KeyboardInterrupt)
            finally:
                sys.setprofile(None)
            if next(events) <= nth:
                break
            assert box.python(code).check().value == 3
        print(nth > 20)
    """
    assert run_host(script, timeout=PATIENCE) == "True\n"
