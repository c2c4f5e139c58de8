"""Random ONNX graphs, with control flow and functions, give the values that onnxruntime gives for the whole model."""

import itertools
import random

import numpy as np
import pytest

import graphlens as gl
from samples import function, parse, run_directly, same

ROWS, WIDTH = 3, 4096  # So that a few tensors exceed the smallest memory budget.
MATRIX, ROW = f"float[{ROWS},{WIDTH}]", f"float[{WIDTH}]"
CONSTANTS = "<int64 two = {2}, int64 three = {3}, float half = {0.5}>"


class Writer:
    """Writes statements in ONNX's text form. All tensors that a statement may read have one type."""

    def __init__(self, seed):
        self.random, self.numbers, self.functions = random.Random(seed), itertools.count(), []

    def name(self):
        return f"t{next(self.numbers)}"

    def statements(self, visible, kind, depth, count):
        """The text, and the tensors that it defines."""
        lines, made = [], []
        for _ in range(count):
            choices = [self.unary, self.binary, self.binary, self.noise]
            choices += [self.branch, self.loop, self.call] + [self.scan] * (kind == MATRIX) if depth else []
            made.append(self.name())
            lines.append(self.random.choice(choices)(made[-1], visible + made[:-1], kind, depth - 1))
        return "\n".join(lines), made

    def body(self, visible, kind, depth):
        text, made = self.statements(visible, kind, depth, self.random.randint(1, 3))
        return text, made[-1]

    def pick(self, visible):
        return self.random.choice(visible[-4:] if self.random.random() < 0.7 else visible)

    def unary(self, out, visible, kind, depth):
        return (
            f"{out} = {self.random.choice(['Neg', 'Abs', 'Relu', 'Tanh', 'Identity', 'Softmax'])}({self.pick(visible)})"
        )

    def binary(self, out, visible, kind, depth):
        return f"{out} = {self.random.choice(['Add', 'Sub', 'Max'])}({self.pick(visible)}, {self.pick(visible)})"

    def noise(self, out, visible, kind, depth):
        return f"{out} = RandomUniformLike<seed = {self.random.randrange(9)}.0>({self.pick(visible)})"

    def branch(self, out, visible, kind, depth):
        mean, condition = self.name(), self.name()
        (first, a), (second, b) = (self.body(visible, kind, depth) for _ in range(2))
        return f"""{mean} = ReduceMean<keepdims = 0>({self.pick(visible)})
            {condition} = Greater({mean}, half)
            {out} = If({condition}) <then_branch = a () => ({kind} {a}) {{ {first} }}, else_branch = b () => ({kind} {b}) {{ {second} }}>"""

    def loop(self, out, visible, kind, depth):
        index, going, state, more = (self.name() for _ in range(4))
        text, result = self.body([*visible, state], kind, depth)
        return f"""{out} = Loop({self.random.choice(["two", "three"])}, , {self.pick(visible)})
            <body = b (int64 {index}, bool {going}, {kind} {state}) => (bool {more}, {kind} {result}) {{ {more} = Identity({going}) {text} }}>"""

    def scan(self, out, visible, kind, depth):
        row = self.name()
        text, result = self.body([row], ROW, depth)
        directions = f"scan_input_directions = [{self.random.randrange(2)}], scan_output_directions = [{self.random.randrange(2)}]"
        return f"{out} = Scan({self.pick(visible)}) <num_scan_inputs = 1, {directions}, body = b ({ROW} {row}) => ({ROW} {result}) {{ {text} }}>"

    def call(self, out, visible, kind, depth):
        known = [name for name, of, _ in self.functions if of == kind]
        if known and self.random.random() < 0.5:
            name = self.random.choice(known)
        else:
            name, a, b, result = "F" + self.name(), self.name(), self.name(), self.name()
            text, last = self.body([a, b], kind, depth)
            text = function(
                f"{name} <slope> ({a}, {b}, two, three, half) => ({result}) {{ {text} {result} = LeakyRelu<alpha: float = @slope>({last}) }}"
            )
            self.functions.append((name, kind, text))
        return f"{out} = local.{name}<slope = 0.{self.random.randint(1, 9)}>({self.pick(visible)}, {self.pick(visible)}, two, three, half)"


@pytest.mark.parametrize("seed", range(25))
def test_values_are_onnxruntimes_however_the_run_is_cut(seed):
    writer = Writer(seed)
    text, names = writer.statements(["x"], MATRIX, 2, 8)
    functions = "".join(text for *_, text in writer.functions)
    proto = parse(f"g ({MATRIX} x) => ({MATRIX} {names[-1]}) {CONSTANTS} {{ {text} }}{functions}")
    feeds = {"x": np.random.default_rng(seed).normal(0.5, 1, (ROWS, WIDTH)).astype(np.float32)}
    expected = dict(zip(names[:-1], run_directly(proto, feeds, names[:-1]), strict=True))
    expected[names[-1]] = run_directly(proto, feeds)[0]
    model, some = gl.load(proto), writer.random.sample(names, 2)
    whole = model.run(feeds)
    inner = [key for key in model.tensors.query("graph > 0").index if key in whole]
    inner = writer.random.sample(inner, min(len(inner), 2))
    for only, memory in [(None, None), (some, None), (some + inner, None), (None, 1 << 17), (some, 1 << 17)]:
        run = model.run(feeds, only=only, memory=memory)
        assert run.failures.empty
        for name in names if only is None else some:
            same(run[name], expected[name])
        for key in inner if only != some else ():
            same(np.array(run.occurrences(key)), np.array(whole.occurrences(key)))
