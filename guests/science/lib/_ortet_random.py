"""Gives each fork its own numbers from the numpy generators that were not given a seed.

numpy_patches.py does so for the global generator, at no cost to a fork that draws nothing.
"""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import _ortet

_random: Any = import_module("numpy.random")
_KINDS = (_random.MT19937, _random.PCG64, _random.PCG64DXSM, _random.Philox, _random.SFC64)
_SLACK = 32

_global_state = _random.mtrand._rand
_first_generator = _global_state._bit_generator
_forget_global_state = _random.mtrand._forget_state

# By id. These types take no weak references, so _sweep() drops what nothing else refers to.
_legacy: dict[int, Any] = {}  # each RandomState
_generators: dict[int, Any] = {}  # unseeded bit generators
_sequences: dict[int, Any] = {}  # unseeded SeedSequences, and their children
_sweep_at = _SLACK


def _sweep() -> None:
    global _sweep_at
    for known in _legacy, _generators, _sequences:  # each may refer to those after it
        for key in [key for key in known if sys.getrefcount(known[key]) == 2]:
            del known[key]
    _sweep_at = 2 * max(len(_legacy), len(_generators), len(_sequences)) + _SLACK


def _note(known: dict[int, Any], member: Any, belongs: bool = True) -> None:
    if not belongs or member is _first_generator:
        known.pop(id(member), None)
        return
    known[id(member)] = member
    if len(known) > _sweep_at:
        _sweep()


def _follow(kind: type, name: str, observer: Callable[..., None]) -> None:
    """Has `observer` called after the method, with its result and its arguments."""
    if not (method := getattr(kind, name, None)):
        return

    @wraps(method)
    def observed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        observer(self, result, *args, **kwargs)
        return result

    _ortet.set_type_attribute(kind, name, observed)


def _follow_state(kind: Any) -> None:
    """As with random.setstate(), a generator that is given a state counts as seeded."""
    state = kind.state

    def set_state(self: Any, value: Any) -> None:
        state.__set__(self, value)
        _note(_generators, self, False)

    _ortet.set_type_attribute(kind, "state", property(state.__get__, set_state, doc=state.__doc__))


def _made_sequence(self: Any, _: None, entropy: Any = None, **others: Any) -> None:
    _note(_sequences, self, entropy is None)


def _spawned(self: Any, children: list[Any], *args: Any, **kwargs: Any) -> None:
    for child in children:
        _note(_sequences, child, id(self) in _sequences)


def _made_generator(self: Any, *args: Any, **kwargs: Any) -> None:
    _note(_generators, self, id(self.seed_seq) in _sequences)


def _jumped(self: Any, copy: Any, *args: Any, **kwargs: Any) -> None:
    _note(_generators, copy, id(self) in _generators)


def install() -> None:
    _follow(_random.SeedSequence, "__init__", _made_sequence)
    _follow(_random.SeedSequence, "spawn", _spawned)
    _follow(_random.RandomState, "__init__", lambda self, *_, **__: _note(_legacy, self))
    _follow(
        _random.MT19937,
        "_legacy_seeding",
        lambda self, _, seed: _note(_generators, self, seed is None),
    )
    for kind in _KINDS:
        _follow(kind, "__init__", _made_generator)
        _follow(kind, "jumped", _jumped)
        _follow_state(kind)


def _renew_sequences() -> None:
    """A family keeps one entropy, so that its root's still reproduces all of it."""
    renewed: dict[int, int] = {}
    for sequence in list(_sequences.values()):
        state = sequence.state
        old = state.pop("entropy")
        _random.SeedSequence.__init__(sequence, renewed.get(old), **state)
        renewed[old] = sequence.entropy
        _sequences[id(sequence)] = sequence


def _renew_generator(generator: Any) -> None:
    kind = next(kind for kind in _KINDS if isinstance(generator, kind))
    # One that was pickled or seeded the legacy way may have a sequence of another kind, or none.
    sequence = generator.seed_seq if id(generator.seed_seq) in _sequences else None
    state = kind(sequence).state | {"bit_generator": type(generator).__name__}
    kind.state.__set__(generator, state)
    _generators[id(generator)] = generator


def reseed() -> None:
    _forget_global_state()
    if not (_generators or _sequences):
        return
    _sweep()
    generators = dict(_generators)
    # A RandomState makes two normal numbers at a time, and hands out the second without drawing.
    for each in _global_state, *_legacy.values():
        if id(each._bit_generator) in generators:
            each.set_state(each.get_state(legacy=False) | {"has_gauss": 0})
    _renew_sequences()
    for generator in generators.values():
        _renew_generator(generator)
