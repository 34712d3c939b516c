"""Seeded random functions, with every kind of control flow, access and call."""

from instructions import ARITHMETIC, LOADS, STORES, TYPES, may_trap, operand

# The functions use the memory's last page, and now and then what lies beyond it.
AREA, AREA_SIZE = 0x2F000, 0x1000
SIGNATURE = "(param i32 i64 f32 f64 v128) (result i64 f64)"
LOCALS = 3  # of each type, beside its parameter
FAR = (0xFFFF, 9_999_999, 10_000_000, 0x2000000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFF0, 0xFFFFFFFF)

# Of two NaNs, a sum or a product keeps the first, and Cranelift may swap them if that one comes
# straight from memory. WebAssembly allows either. A call in between keeps their order.
COMMUTES = {f"{t}.{name}" for t in ("f32", "f64", "f32x4", "f64x2") for name in ("add", "mul")}


class Writer:
    def __init__(self, draw, number):
        self.draw, self.number, self.labels, self.count = draw, number, [], 0

    def constant(self, kind):
        bits = operand(self.draw, kind)
        if kind == "v128":
            return f"(v128.const i8x16 {' '.join(map(str, bits))})"
        whole = f"(i{kind[1:]}.const {int.from_bytes(bits, 'little')})"
        return whole if kind[0] == "i" else f"({kind}.reinterpret_i{kind[1:]} {whole})"

    def local(self, kind):
        return f"${kind}_{self.draw.randrange(LOCALS)}"

    def rarely(self):
        return self.draw.random() < 0.004

    def address(self, depth):
        mask = AREA_SIZE - 1 if self.rarely() else AREA_SIZE // 2 - 1
        inside = f"(i32.and {self.value('i32', depth)} (i32.const {mask}))"
        return self.value("i32", 0) if self.rarely() else f"(i32.add {inside} (i32.const {AREA}))"

    def offset(self):
        return f"offset={self.draw.choice(FAR) if self.rarely() else self.draw.randrange(200)}"

    def lane(self, verb):
        bits = self.draw.choice((8, 16, 32, 64))
        return f"v128.{verb}{bits}_lane {self.offset()} {self.draw.randrange(128 // bits)}"

    def value(self, kind, depth):
        choice = self.draw.random()
        if depth <= 0 or choice < 0.1:
            return (
                self.constant(kind)
                if self.draw.random() < 0.3
                else f"(local.get {self.local(kind)})"
            )
        depth -= 1
        if choice < 0.25:
            name = self.draw.choice([name for name, result in LOADS if result == kind])
            return f"({name} {self.offset()} {self.address(depth)})"
        if choice < 0.3:
            both = f"{self.value(kind, depth)} {self.value(kind, depth)}"
            return f"(select {both} {self.value('i32', depth)})"
        if choice < 0.33:
            arms = f"(then {self.value(kind, depth)}) (else {self.value(kind, depth)})"
            return f"(if (result {kind}) {self.value('i32', depth)} {arms})"
        if choice < 0.36:
            other = f"({self.lane('load')} {self.address(depth)} {self.value(kind, depth)})"
            return other if kind == "v128" else f"(global.get ${kind})"
        risky = self.draw.random() < 0.1
        fitting = [op for op in ARITHMETIC if op[2] == kind and (risky or not may_trap(op[0]))]
        name, kinds, _ = self.draw.choice(fitting)
        pause = "(call $nothing)" if name in COMMUTES else ""
        return f"({name} {' '.join(self.value(each, depth) for each in kinds)} {pause})"

    def body(self, depth, label=None):
        self.labels += [label] if label else []
        text = " ".join(self.statement(depth - 1) for _ in range(self.draw.randint(1, 4)))
        self.labels = self.labels[:-1] if label else self.labels
        return text

    def call(self):
        callee = self.draw.randrange(self.number)
        arguments = " ".join(self.value(kind, 1) for kind in TYPES)
        slot = self.value("i32", 0) if self.rarely() else f"(i32.const {callee})"
        call = self.draw.choice(
            [f"(call $f{callee} {arguments})", f"(call_indirect {SIGNATURE} {arguments} {slot})"]
        )
        return f"{call} (local.set {self.local('f64')}) (local.set {self.local('i64')})"

    def nested(self, depth):
        self.count += 1
        label, kind = f"$l{self.count}", self.draw.randrange(6)
        if kind == 0:
            return f"(block {label} {self.body(depth, label)})"
        if kind == 1:
            arms = f"(then {self.body(depth)}) (else {self.body(depth)})"
            return f"(if {self.value('i32', 2)} {arms})"
        if kind == 2:
            return f"(loop {label} {self.body(depth)} (br_if {label} (call $again)))"
        if kind == 3:
            inside = f"(try_table (catch $pair {label}c) {self.body(depth, label)}) (br {label})"
            caught = f"(local.set {self.local('f64')}) (local.set {self.local('i32')})"
            return f"(block {label} (block {label}c (result i32 f64) {inside}) {caught})"
        if kind == 4:
            return f"(block {label} (try_table (catch_all {label}) {self.body(depth, label)}))"
        inside = f"(try_table (catch_all_ref {label}c) {self.body(depth, label)}) (br {label})"
        return f"(block {label} (block {label}c (result exnref) {inside}) {self.body(0)} throw_ref)"

    def jump(self):
        kind, odd = self.draw.randrange(5), f"(i32.and {self.value('i32', 2)} (i32.const 1))"
        if kind == 0:
            return f"(if {odd} (then (throw $pair {self.value('i32', 1)} {self.value('f64', 1)})))"
        if kind == 1 or not self.labels:
            results = f"{self.value('i64', 1)} {self.value('f64', 1)}"
            return f"(if {odd} (then {self.draw.choice(['(throw $bare)', f'(return {results})'])}))"
        if kind == 2:
            return f"(br_if {self.draw.choice(self.labels)} {odd})"
        targets = " ".join(self.draw.choices([*self.labels, "0"], k=self.draw.randint(1, 9)))
        index = f"(i32.rem_s {self.value('i32', 2)} (i32.const 11))"
        return f"(block (br_table {targets} {index}))"

    def statement(self, depth):
        choice, kind = self.draw.random(), self.draw.choice(TYPES)
        if choice < 0.3 and depth > 0:
            return self.nested(depth)
        if choice < 0.36:
            return self.jump()
        if choice < 0.4 and self.number:
            return self.call()
        if choice < 0.46:
            length = f"(i32.and {self.value('i32', 1)} (i32.const {self.draw.choice((31, 255))}))"
            if self.draw.random() < 0.5:
                return f"(memory.copy {self.address(1)} {self.address(1)} {length})"
            return f"(memory.fill {self.address(1)} {self.value('i32', 1)} {length})"
        if choice < 0.5:
            if kind == "v128":
                return f"({self.lane('store')} {self.address(1)} {self.value(kind, 2)})"
            return f"(global.set ${kind} {self.value(kind, 3)})"
        if choice < 0.75:
            name, kind = self.draw.choice(STORES)
            return f"({name} {self.offset()} {self.address(1)} {self.value(kind, 3)})"
        return f"(local.set {self.local(kind)} {self.value(kind, 3)})"

    def function(self):
        names = [(f"${kind}_{n}", kind) for n in range(LOCALS) for kind in TYPES]
        declared = " ".join(f"(local {name} {kind})" for name, kind in names)
        filled = " ".join(
            f"(local.set {name} (local.get {place}))"
            if place < len(TYPES)
            else f"(local.set {name} ({kind}.load (i32.const {AREA + 16 * place})))"
            for place, (name, kind) in enumerate(names)
        )
        kept = " ".join(
            f"({kind}.store (i32.const {AREA + 3072 + 16 * place}) (local.get {name}))"
            for place, (name, kind) in enumerate(names)
        )
        body = " ".join(self.statement(4) for _ in range(6))
        results = f"{self.value('i64', 2)} {self.value('f64', 2)}"
        return f"(func $f{self.number} {SIGNATURE} {declared} {filled} {body} {kept} {results})"


def program(draw, count):
    """A module's fields, and a case for each function. The input is the area, as is the output."""
    fields = [
        "(tag $pair (param i32 f64)) (tag $bare) (func $nothing)",
        *(f"(global ${kind} (mut {kind}) ({kind}.const 3))" for kind in TYPES[:4]),
        "(global $turns (mut i32) (i32.const 0))",
        """(func $again (result i32)
            (global.set $turns (i32.add (global.get $turns) (i32.const 1)))
            (i32.and (i32.lt_u (global.get $turns) (i32.const 500))
                     (i32.ne (i32.rem_u (global.get $turns) (i32.const 3)) (i32.const 0))))""",
        f"(table {count + 2} funcref)",
        f"(elem (i32.const 0) {' '.join(f'$f{n}' for n in range(count))} $nothing)",
        *(Writer(draw, number).function() for number in range(count)),
    ]
    arguments = " ".join(
        f"({kind}.load (i32.const {AREA + 16 * place}))" for place, kind in enumerate(TYPES)
    )
    cases = [
        f"""(memory.copy (i32.const {AREA}) (global.get $in) (i32.const {AREA_SIZE}))
        (global.set $turns (i32.const 0))
        (block $thrown (try_table (catch_all $thrown)
          (call $f{number} {arguments}) (global.set $f64) (global.set $i64)))
        (i64.store (i32.const {AREA}) (global.get $i64))
        (f64.store (i32.const {AREA + 8}) (global.get $f64))
        (call $print (i32.const {AREA}) (i32.const {AREA_SIZE}))"""
        for number in range(count)
    ]
    return "\n".join(fields), cases
