"""Finding by experiment what makes two models, or two runtimes, give different outputs.

It builds on four ideas:

- distance (values/distance.py): how far one value is from another.
- alignment (comparison/regions/alignment.py): the tensors that both models have, and the regions between them.
- replay (comparison/regions/replay.py): one model's region on the other's values, which gives its own error.
- hybrid (hybrid.py): a's run with some regions computed by b, which gives their harm. For two ONNX files,
  onnx/switched.py gives the same answers from one session.
"""
