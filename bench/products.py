"""Ortet and its peers behind one interface, each used as its own documentation shows."""

from typing import Any


class Product:
    """`launch` is a whole program that prints 1+1. Sessions and saved states are opaque."""

    launch: str

    def __init__(self, language: str) -> None:
        self.language = language

    def new(self) -> Any:
        raise NotImplementedError

    def value(self, session: Any, expression: str) -> Any:
        raise NotImplementedError

    def run(self, session: Any, statements: str) -> None:
        self.value(session, statements)

    def close(self, session: Any) -> None:
        session.close()

    def snapshot(self, session: Any) -> Any:
        raise NotImplementedError

    def fork(self, snapshot: Any) -> Any:
        raise NotImplementedError


class Ortet(Product):
    launch = "import ortet; print(ortet.Sandbox().run('1+1', {language!r}).value, flush=True)"

    def __init__(self, language: str) -> None:
        import ortet

        super().__init__(language)
        self.ortet = ortet

    def new(self) -> Any:
        return self.ortet.Sandbox()

    def value(self, session: Any, expression: str) -> Any:
        return session.run(expression, self.language).value

    def snapshot(self, session: Any) -> Any:
        return session.snapshot()

    def fork(self, snapshot: Any) -> Any:
        return snapshot.fork()


class Eryx(Product):
    launch = "import eryx; print(eryx.Session().execute('result=1+1').result, flush=True)"

    def __init__(self, language: str) -> None:
        import eryx

        super().__init__(language)
        self.eryx = eryx

    def new(self) -> Any:
        return self.eryx.Session()

    def run(self, session: Any, statements: str) -> None:
        session.execute(statements)

    def value(self, session: Any, expression: str) -> Any:
        return session.execute("result=" + expression).result

    def close(self, session: Any) -> None:
        """A session ends with its last reference."""


class Monty(Product):
    def __init__(self, language: str) -> None:
        import pydantic_monty

        super().__init__(language)
        self.pool = pydantic_monty.Monty(max_processes=4, max_checkouts_per_worker=None).__enter__()

    def new(self) -> Any:
        limits: Any = {"max_feed_duration_secs": 30, "max_memory": 512 << 20}  # Ortet's defaults
        return self.pool.checkout(limits=limits).__enter__()

    def value(self, session: Any, expression: str) -> Any:
        return session.feed_run(expression)

    def close(self, session: Any) -> None:
        session.__exit__(None, None, None)

    def snapshot(self, session: Any) -> Any:
        return session.dump()

    def fork(self, snapshot: Any) -> Any:
        session = self.new()
        session.load_session(snapshot)
        return session


class QuickjsRs(Product):
    def __init__(self, language: str) -> None:
        import quickjs_rs

        super().__init__(language)
        self.runtime = quickjs_rs.Runtime()

    def new(self) -> Any:
        return self.runtime.new_context(timeout=30)

    def value(self, session: Any, expression: str) -> Any:
        return session.eval(expression)

    def snapshot(self, session: Any) -> Any:
        return session.create_snapshot()

    def fork(self, snapshot: Any) -> Any:
        session = self.new()
        self.runtime.restore_snapshot(snapshot, session)
        return session


PRODUCTS: dict[str, type[Product]] = {
    "ortet": Ortet,
    "pyeryx": Eryx,
    "pydantic-monty": Monty,
    "quickjs-rs": QuickjsRs,
}
