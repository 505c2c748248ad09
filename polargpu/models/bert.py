"""BERT's forward pass for classification, with no padding, no mask and no unused outputs."""

from typing import Any

import torch
from torch.nn import functional


def is_plain_bert(model: Any) -> bool:
    config = model.config
    return (
        type(model).__name__ == "BertForSequenceClassification"
        and config.hidden_act == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not config.is_decoder
    )


def stream_precision(dtype: torch.dtype) -> torch.dtype:
    """bfloat16 has too few digits to carry the sums between layers."""
    return torch.float32 if dtype == torch.bfloat16 else dtype


class Linear:
    """One or more linear layers side by side, at a given precision."""

    def __init__(self, layers: list[Any], dtype: torch.dtype, *, gelu: bool = False) -> None:
        self.weight = torch.cat([layer.weight.detach().to(dtype) for layer in layers])
        self.bias = torch.cat([layer.bias.detach().to(dtype) for layer in layers])
        self.dtype = dtype
        self.gelu = gelu
        # The oneDNN calls that torch.compile emits. On AMD they are twice as fast as torch's default with
        # AVX-512, which that default leaves unused, and a fifth slower without it.
        self.packed = (
            self.weight.device.type == "cpu"
            and torch.backends.mkldnn.is_available()
            and torch.cpu.get_capabilities().get("avx512_f", False)
        )
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 1024)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        x = x.to(self.dtype)
        if self.packed:
            activation, variant = ("gelu", "none") if self.gelu else ("none", "")
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, activation, [], variant)
        x = functional.linear(x, self.weight, self.bias)
        return functional.gelu(x) if self.gelu else x


class Norm:
    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        self.weight = layer.weight.to(dtype)
        self.bias = layer.bias.to(dtype)
        self.eps = layer.eps

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


class Layer:
    """The last layer computes only each text's first token, which is all that the classifier reads."""

    def __init__(self, layer: Any, dtype: torch.dtype, stream: torch.dtype, *, last: bool) -> None:
        query, key, value = self.projections(layer.attention.self)
        self.heads = layer.attention.self.num_attention_heads
        self.last = last
        self.query = Linear([query], dtype) if last else None
        for_all = [key, value] if last else [query, key, value]
        self.project = Linear(for_all, dtype)
        self.mix = Linear([layer.attention.output.dense], dtype)
        self.mix_norm = Norm(layer.attention.output.LayerNorm, stream)
        self.expand = Linear([layer.intermediate.dense], dtype, gelu=True)
        self.contract = Linear([layer.output.dense], dtype)
        self.contract_norm = Norm(layer.output.LayerNorm, stream)

    @staticmethod
    def projections(attention: Any) -> tuple[Any, Any, Any]:
        return attention.query, attention.key, attention.value

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(query, key, value)

    def __call__(self, x: torch.Tensor, shapes: list[torch.Size]) -> torch.Tensor:
        sizes = [shape.numel() for shape in shapes]
        width = x.shape[1]
        # For each run of equal-length texts: its queries, keys and values as texts x heads x tokens x size.
        runs = [
            list(part.view(*shape, -1, self.heads, width // self.heads).permute(2, 0, 3, 1, 4))
            for part, shape in zip(self.project(x).split(sizes), shapes, strict=True)
        ]
        if self.query is not None:
            x = torch.cat(
                [part.view(*shape, -1).select(1, 0) for part, shape in zip(x.split(sizes), shapes, strict=True)]
            )
            queries = self.query(x).view(len(x), self.heads, 1, -1).split([shape[0] for shape in shapes])
            runs = [[query, *run] for query, run in zip(queries, runs, strict=True)]
        attended = [self.attend(*run).transpose(1, 2).reshape(-1, width) for run in runs]
        x = self.mix_norm(x.add_(self.mix(attended[0] if len(attended) == 1 else torch.cat(attended))))
        return self.contract_norm(x.add_(self.contract(self.expand(x))))


class Bert:
    """Matrix products run in `dtype`; the embeddings and the head stay in float32."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.stream = stream_precision(dtype)
        self.embeddings = model.bert.embeddings
        self.pooler = model.bert.pooler
        self.classifier = model.classifier
        layers = list(model.bert.encoder.layer)
        self.layers = [Layer(layer, dtype, self.stream, last=layer is layers[-1]) for layer in layers]

    def __call__(self, runs: list[torch.Tensor]) -> torch.Tensor:
        """Logits for the texts of all runs. Each run is a texts x tokens array of ids."""
        table = self.embeddings
        places = table.position_embeddings.weight + table.token_type_embeddings.weight.select(0, 0)
        x = torch.cat(
            [table.word_embeddings(run).add_(places.narrow(0, 0, run.shape[1])).flatten(0, 1) for run in runs]
        )
        x = table.LayerNorm(x).to(self.stream)
        for layer in self.layers:
            x = layer(x, [run.shape for run in runs])
        return self.classifier(torch.tanh(self.pooler.dense(x.float())))
