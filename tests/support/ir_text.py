"""Writes small OpenVINO IR files, including those that OpenVINO's own writer would put right."""

from xml.sax.saxutils import quoteattr

_VECTOR = '<data shape="2" element_type="f32"/>'


def ir(*layers, version=11):
    """The XML of layers on float32 [2]. Each is (type, friendly name, tensor names, *ids of the layers that it reads).

    A layer's id is its place. A Result's tensor names are its `output_names`. None leaves the names out.
    """
    written, edges = [], []
    for id, (type, name, names, *sources) in enumerate(layers):
        attribute = "" if names is None else f"{'output_names' if type == 'Result' else 'names'}={quoteattr(names)}"
        inputs = "".join(f'<port id="{port}"><dim>2</dim></port>' for port in range(len(sources)))
        output = f'<output><port id="{len(sources)}" precision="FP32" {attribute}><dim>2</dim></port></output>'
        start = f'<layer id="{id}" name={quoteattr(name)} type="{type}" version="opset1"'
        if type == "Result":
            written.append(f"{start} {attribute}><input>{inputs}</input></layer>")
        else:
            written.append(f"{start}>{_VECTOR * (type == 'Parameter')}<input>{inputs}</input>{output}</layer>")
        edges += [
            f'<edge from-layer="{source}" from-port="{len(layers[source]) - 3}" to-layer="{id}" to-port="{port}"/>'
            for port, source in enumerate(sources)
        ]
    body = f"<layers>{''.join(written)}</layers><edges>{''.join(edges)}</edges>"
    return f'<?xml version="1.0"?><net name="m" version="{version}">{body}</net>'.encode()
