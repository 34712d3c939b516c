"""WebAssembly's numeric instructions, with their types and the operands worth trying."""

import math
import struct

INTS, FLOATS = ("i32", "i64"), ("f32", "f64")
TYPES = (*INTS, *FLOATS, "v128")
SHAPES = {"i8x16": 16, "i16x8": 8, "i32x4": 4, "i64x2": 2, "f32x4": 4, "f64x2": 2}
V = "v128"


def _named(prefix, names, operands, result):
    return [(f"{prefix}.{name}", operands, result) for name in names.split()]


def _signed(names):
    return " ".join(f"{name}_{sign}" for name in names.split() for sign in "su")


def _scalars():
    for t in INTS:
        yield from _named(t, "clz ctz popcnt extend8_s extend16_s", (t,), t)
        yield from _named(t, "eqz", (t,), "i32")
        yield from _named(t, "add sub mul and or xor shl rotl rotr", (t, t), t)
        yield from _named(t, _signed("shr div rem"), (t, t), t)
        yield from _named(t, "eq ne " + _signed("lt gt le ge"), (t, t), "i32")
        for f in FLOATS:
            yield from _named(t, _signed(f"trunc_{f} trunc_sat_{f}"), (f,), t)
            yield from _named(f, _signed(f"convert_{t}"), (t,), f)
    for f, t in zip(FLOATS, INTS, strict=True):
        yield from _named(f, "abs neg ceil floor trunc nearest sqrt", (f,), f)
        yield from _named(f, "add sub mul div min max copysign", (f, f), f)
        yield from _named(f, "eq ne lt gt le ge", (f, f), "i32")
        yield f"{f}.reinterpret_{t}", (t,), f
        yield f"{t}.reinterpret_{f}", (f,), t
    yield from _named("i64", _signed("extend_i32"), ("i32",), "i64")
    yield "i64.extend32_s", ("i64",), "i64"
    yield "i32.wrap_i64", ("i64",), "i32"
    yield "f32.demote_f64", ("f64",), "f32"
    yield "f64.promote_f32", ("f32",), "f64"


def _vectors():
    yield from _named(V, "and or xor andnot", (V, V), V)
    yield from [("v128.not", (V,), V), ("v128.any_true", (V,), "i32")]
    yield "v128.bitselect", (V, V, V), V
    yield "i8x16.shuffle 31 0 17 3 3 20 9 30 1 16 15 2 8 24 5 11", (V, V), V
    for shape, lanes in SHAPES.items():
        lane = "i32" if lanes > 4 else shape[:3]
        yield f"{shape}.splat", (lane,), V
        for place in 0, lanes - 1:
            yield f"{shape}.replace_lane {place}", (V, lane), V
            for sign in ("_s", "_u") if lanes > 4 else ("",):
                yield f"{shape}.extract_lane{sign} {place}", (V,), lane
        yield from _named(shape, "abs neg", (V,), V)
        yield from _named(shape, "add sub eq ne", (V, V), V)
        if shape[0] == "f":
            yield from _named(shape, "sqrt ceil floor trunc nearest", (V,), V)
            yield from _named(shape, "mul div min max pmin pmax lt gt le ge", (V, V), V)
        else:
            yield from _named(shape, "all_true bitmask", (V,), "i32")
            yield from _named(shape, "shl shr_s shr_u", (V, "i32"), V)
    for shape in "i8x16", "i16x8", "i32x4":
        yield from _named(shape, _signed("lt gt le ge min max"), (V, V), V)
    for shape, wider in ("i8x16", "i16x8"), ("i16x8", "i32x4"):
        yield from _named(shape, "avgr_u " + _signed(f"add_sat sub_sat narrow_{wider}"), (V, V), V)
        yield from _named(wider, _signed(f"extadd_pairwise_{shape}"), (V,), V)
    for shape, wider in ("i8x16", "i16x8"), ("i16x8", "i32x4"), ("i32x4", "i64x2"):
        yield from _named(wider, _signed(f"extend_low_{shape} extend_high_{shape}"), (V,), V)
        yield from _named(
            wider, "mul " + _signed(f"extmul_low_{shape} extmul_high_{shape}"), (V, V), V
        )
    yield from _named("i64x2", "lt_s gt_s le_s ge_s", (V, V), V)
    for name in "i8x16.swizzle", "i16x8.q15mulr_sat_s", "i32x4.dot_i16x8_s":
        yield name, (V, V), V
    yield from _named("i8x16", "popcnt", (V,), V)
    yield from _named("i32x4", _signed("trunc_sat_f32x4"), (V,), V)
    yield from _named("i32x4", "trunc_sat_f64x2_s_zero trunc_sat_f64x2_u_zero", (V,), V)
    yield from _named("f32x4", "demote_f64x2_zero " + _signed("convert_i32x4"), (V,), V)
    yield from _named("f64x2", "promote_low_f32x4 " + _signed("convert_low_i32x4"), (V,), V)


ARITHMETIC = [*_scalars(), *_vectors()]

# Each with the type of its value.
LOADS = [
    *((f"{t}.load", t) for t in TYPES),
    *((f"{t}.{name}", t) for t in INTS for name in _signed("load8 load16").split()),
    *((f"i64.{name}", "i64") for name in _signed("load32").split()),
    *((f"v128.{name}", V) for name in _signed("load8x8 load16x4 load32x2").split()),
    *((f"v128.load{bits}_splat", V) for bits in (8, 16, 32, 64)),
    *((f"v128.load{bits}_zero", V) for bits in (32, 64)),
]
STORES = [
    *((f"{t}.store", t) for t in TYPES),
    *((f"{t}.store{bits}", t) for t in INTS for bits in (8, 16)),
    ("i64.store32", "i64"),
]


def may_trap(name):
    return name[:3] in INTS and any(word in name for word in (".div", ".rem", ".trunc_f"))


def _edges(bits):
    powers = [1 << n for n in (0, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63) if n < bits]
    numbers = {(sign * power + step) % (1 << bits) for power in powers for sign in (1, -1)
               for step in (-1, 0, 1)}  # fmt: skip
    return [number.to_bytes(bits // 8, "little") for number in sorted(numbers)]


def _float_edges(code, bits, fraction):
    limits = [2.0**n + step for n in (31, 32, 63, 64) for step in (0, -1, 1, -(2.0 ** (n - 24)))]
    plain = [struct.pack(code, x) for x in (0.0, 0.5, 0.9, 1.0, 1.5, 2.5, 3e38, math.inf, *limits)]
    infinity, quiet = int.from_bytes(struct.pack(code, math.inf), "little"), 1 << fraction - 1
    odd = [1, infinity | quiet, infinity | quiet | 0x1234, infinity | 0x56]
    numbers = [*(int.from_bytes(each, "little") for each in plain), *odd]
    return [
        (n | sign << bits - 1).to_bytes(bits // 8, "little") for n in numbers for sign in (0, 1)
    ]


EDGES = {
    **{f"i{bits}": _edges(bits) for bits in (8, 16, 32, 64)},
    "f32": _float_edges("<f", 32, 23),
    "f64": _float_edges("<d", 64, 52),
}


def operand(draw, kind):
    """The bytes of a value, which is mostly at an edge or has lanes that are."""
    lane = draw.choice(list(EDGES)) if kind == V else kind
    size = len(EDGES[lane][0])
    count = 16 // size if kind == V else 1
    return b"".join(
        draw.choice(EDGES[lane]) if draw.random() < 0.8 else draw.randbytes(size)
        for _ in range(count)
    )
