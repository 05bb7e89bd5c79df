"""Traces a transformers classifier into one ONNX graph, whose weights are still inputs."""

import copy
import io
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from transformers import AttentionInterface

from glyphgate_export.graphs.builder import MICROSOFT, OPSET
from glyphgate_export.graphs.kernel_head import Pool
from glyphgate_export.pretrained.features import encode

INPUTS, LOGITS = ("ids", "lengths"), "logits"
PREFIX = "model."
"""Stands before the name that a weight has in the `state_dict`."""
_FUSED = "glyphgate"


def trace(model: Any, pools: Sequence[Pool] = ()) -> onnx.ModelProto:
    """Without its weights the graph is small, and far from protobuf's limit of 2 GB.

    With `pools`, it gives those features in place of the logits.
    """
    example = torch.full((2, 5), 4, dtype=torch.int32), torch.tensor([5, 3], dtype=torch.int32)
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracer warns of each `if` on a shape; the parity check runs other shapes.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Served(model, pools).eval(),
            example,
            file,  # type: ignore[arg-type]
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
            opset_version=OPSET,
            custom_opsets={MICROSOFT: 1},
            input_names=list(INPUTS),
            output_names=[LOGITS],
            dynamic_axes={
                "ids": {0: "batch", 1: "tokens"},
                "lengths": {0: "batch"},
                LOGITS: {0: "batch"},
            },
        )
    return onnx.load_from_string(file.getvalue())


def shortened_block(model: Any) -> Any:
    """The last layer, of which three quarters skip all but the first token, as the head does.

    None for ALBERT and DistilBERT, whose layers have no place to cut at.
    """
    is_whole = model.config.model_type in ("albert", "distilbert")
    return None if is_whole else model.base_model.encoder.layer[-1]


class _Served(torch.nn.Module):
    def __init__(self, model: Any, pools: Sequence[Pool]) -> None:
        super().__init__()
        # A copy that shares the weights, so that the reference stays as transformers made it.
        self.model = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
        AttentionInterface.register(_FUSED, _attend)
        self.model.set_attn_implementation(_FUSED)
        self._pools = pools
        if not pools and (last := shortened_block(self.model)):
            last.attention.output.register_forward_pre_hook(
                lambda _, inputs: tuple(states[:, :1] for states in inputs)
            )

    def forward(self, ids: torch.Tensor, lengths: torch.Tensor) -> Any:
        if self._pools:
            return encode(self.model, self._pools, ids, lengths, lengths=lengths)
        return self.model(input_ids=ids.long(), lengths=lengths, return_dict=True).logits


def _attend(
    module: Any, *inputs: torch.Tensor, lengths: torch.Tensor, **_: object
) -> tuple[torch.Tensor, None]:
    """ONNX Runtime's optimizer does not recognize transformers' attention, so it is told."""
    query, key, value = (heads.transpose(1, 2).flatten(2) for heads in inputs[:3])
    fused: Any = _FusedAttention
    return fused.apply(query, key, value, lengths, module.config.num_attention_heads), None


class _FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: torch.Tensor, *_: Any) -> torch.Tensor:
        return query.clone()  # the tracer needs only the shape

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, lengths: Any, heads: int) -> Any:
        no_bias = graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())
        inputs = query, key, value, no_bias, lengths
        fused = graph.op(f"{MICROSOFT}::MultiHeadAttention", *inputs, num_heads_i=heads)
        return fused.setType(query.type())
