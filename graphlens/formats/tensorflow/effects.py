"""What running an op does besides computing its outputs."""

from __future__ import annotations

import re

from .attributes import attribute
from .tensors import Proto

_NEVER_RUN = {
    "writes files": re.compile(
        r"Save(V2|Slices|Dataset(V2)?)?|MergeV2Checkpoints|DistributedSave|Write(File|\w*Summary)|\w*Summary\w*Writer"
        r"|ImportEvent|DumpTensor|Debug(Identity|NanCount)(V\d)?|DebugNumericSummary|CalibrationStatisticsSaver"
        r"|(Experimental)?(DatasetToTFRecord|(Snapshot|Cache)Dataset(V2)?)|FileSystemSetConfiguration"
    ),
    "talks to other processes": re.compile(
        r"Rpc\w*|TryRpc|RemoteCall|_?(Host)?(Send|Recv)|Collective\w+|DataServiceDataset\w*|RegisterDataset\w*"
    ),
    "calls Python code that is not in the file": re.compile(r"(Eager)?PyFunc(Stateless)?"),
    "waits for data from outside the graph": re.compile(
        r"\w*Dequeue\w*|\w*Unstage\w*|\w*(Map|Stage)Peek|BarrierTakeMany|ReaderRead\w*|\w*AccumulatorTakeGradient"
    ),
    "ends the process": re.compile("Abort"),
}
_OVERWRITES = re.compile(
    r"Assign(Add|Sub)?|(Sparse)?Apply\w+|Scatter(?!Nd$|NdNonAliasingAdd$)\w+|StridedSliceAssign|CountUpTo|Inplace\w+"
)
_CHANGES_RESOURCE = re.compile(
    r"Assign\w*VariableOp|Resource\w*(Apply|Scatter|Assign|CountUpTo)\w*|(Destroy|Delete)\w+|InitializeTable\w*"
    r"|LookupTable(Import|Insert|Remove)\w*|\w*Enqueue\w*|\w*Stage|MakeIterator|IteratorGetNext\w*|Rng\w*Skip"
    r"|Stateful(?!PartitionedCall)\w+|MutexLock"
)
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


def why_never_run(node: Proto) -> str | None:
    """Returns the side effect for which graphlens never runs this node, such as "writes files", or None."""
    stream = attribute(node, "output_stream")
    if node.op == "PrintV2" and stream and stream.s.startswith(b"file:"):
        return "writes files"
    return next((effect for effect, ops in _NEVER_RUN.items() if ops.fullmatch(node.op)), None)


def is_never_written(node: Proto, slot: int) -> bool:
    """Whether the slot may hold uninitialised memory, as batch norm's reserve spaces do outside training."""
    training = attribute(node, "is_training")
    is_batch_norm = re.fullmatch(r"FusedBatchNorm(V\d)?", node.op) is not None
    return is_batch_norm and slot >= 3 and training is not None and not training.b


def overwrites_input(op: str) -> bool:
    """Whether the op changes the buffer of its first input in place."""
    return _OVERWRITES.fullmatch(op) is not None


def changes_state(op: str) -> bool:
    """Whether the op changes a variable, a table, a queue or an iterator."""
    return overwrites_input(op) or _CHANGES_RESOURCE.fullmatch(op) is not None
