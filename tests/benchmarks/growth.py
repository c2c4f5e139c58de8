"""How the CPU time of a job grows with the model."""

import synthetic
from measure import READY, side_by_side


def tenfold(program, size):
    """The costs of `program(10 * size)` and of `program(size)`."""
    return side_by_side(program(10 * size), program(size))


def growth_of_loading(folder):
    work = "model = gl.load({!r})\nmodel.check(), model.draw()"
    large, small = tenfold(lambda count: (READY, work.format(synthetic.blocks(folder, count))), 10_000)
    yield "Load, check and first picture, 100,000 nodes against 10,000", large.cpu, small.cpu, "s", 13
    yield "The same, added memory", large.mib, small.mib, "MiB", 13
    large, small = tenfold(lambda count: (READY, f"gl.load({synthetic.ifs(folder, count)!r}).check()"), 1000)
    yield "`load` and `check`, 10,000 Ifs against 1,000", large.cpu, small.cpu, "s", 15


def growth_of_matching(folder):
    for build, size, what in (
        (synthetic.fan, 500, "a fan of 5,000 nodes against 500"),
        (synthetic.split, 500, "a Split with 5,000 outputs against 500"),
        (synthetic.blocks, 5000, "a network of 50,000 nodes against 5,000"),
    ):

        def program(count, build=build):
            a, b = (build(folder, count, root=root) for root in ("first", "other"))
            setup = f"{READY}\na, b = gl.load({a!r}), gl.load({b!r})\ngl.compare(warm, warm).tensors"
            return setup, "assert len(gl.compare(a, b).tensors)"

        large, small = tenfold(program, size)
        yield f"`compare` with no name in common, {what}", large.cpu, small.cpu, "s", 15


def growth_of_reports(folder):
    def program(path):
        page = str(folder / "report.html")
        warm = f"{READY}\ngl.report(warm, {page!r})\nos.remove({page!r})"
        return f"{warm}\nmodel = gl.load({path!r})", f"gl.report(model, {page!r})\nos.remove({page!r})"

    large, small = tenfold(lambda count: program(synthetic.split(folder, count)), 500)
    yield "`report` of a Split, 5,000 outputs against 500", large.cpu, small.cpu, "s", 12


BENCHMARKS = [growth_of_loading, growth_of_matching, growth_of_reports]
