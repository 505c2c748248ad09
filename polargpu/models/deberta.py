"""DeBERTa-v3's forward pass for classification: BERT's layers, with attention that also sees relative positions."""

from typing import Any

import torch
from torch.nn import functional

from polargpu.models.bert import Layer, stream_precision


def is_plain_deberta(model: Any) -> bool:
    config = model.config
    return (
        type(model).__name__ == "DebertaV2ForSequenceClassification"
        and config.hidden_act == config.pooler_hidden_act == "gelu"
        and config.relative_attention
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not (config.position_biased_input or config.type_vocab_size or getattr(config, "conv_kernel_size", 0))
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
    )


class _RelativeLayer(Layer):
    """transformers projects all 512 positions for each batch. They never change, and a short text needs few."""

    def __init__(self, layer: Any, distances: torch.Tensor, dtype: torch.dtype, *, last: bool) -> None:
        """`distances` has an embedding for each distance from a key to a query, with 0 in the middle."""
        super().__init__(layer, dtype, stream_precision(dtype), last=last)
        self.scale = (3 * distances.shape[1] / self.heads) ** -0.5
        self.as_queries, self.as_keys = (
            (self.scale * projection(distances)).view(len(distances), self.heads, -1).permute(1, 2, 0).to(dtype)
            for projection in self.projections(layer.attention.self)[:2]
        )

    @staticmethod
    def projections(attention: Any) -> tuple[Any, Any, Any]:
        return attention.query_proj, attention.key_proj, attention.value_proj

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        tokens = key.shape[2]
        first = self.as_keys.shape[2] // 2 - (tokens - 1)
        places = torch.arange(tokens, device=key.device)
        distance = places.narrow(0, 0, query.shape[2]).unsqueeze(1) - places + (tokens - 1)  # queries x keys

        def looked_up(vectors: torch.Tensor, table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
            products = torch.einsum("bhtd,hdr->bhtr", vectors, table.narrow(2, first, 2 * tokens - 1))
            return products.gather(3, index.expand(*vectors.shape[:2], -1, -1))

        bias = looked_up(query, self.as_keys, distance) + looked_up(key, self.as_queries, distance.T).transpose(2, 3)
        return functional.scaled_dot_product_attention(query, key, value, bias, scale=self.scale)


class Deberta:
    """As `Bert`, for texts of up to `longest` tokens."""

    def __init__(self, model: Any, dtype: torch.dtype, longest: int) -> None:
        self.stream = stream_precision(dtype)
        self.embeddings = model.deberta.embeddings
        self.pooler = model.pooler
        self.classifier = model.classifier
        encoder = model.deberta.encoder
        table = encoder.get_rel_embedding()
        # Far distances share an embedding, by transformers' own rule.
        buckets = encoder.get_rel_pos(torch.empty(1, 2 * longest - 1, 0, device=table.device))[0, :, longest - 1]
        distances = table.index_select(0, (buckets + len(table) // 2).clamp(0, len(table) - 1))
        layers = list(encoder.layer)
        self.layers = [_RelativeLayer(layer, distances, dtype, last=layer is layers[-1]) for layer in layers]

    def __call__(self, runs: list[torch.Tensor]) -> torch.Tensor:
        x = self.embeddings.word_embeddings(torch.cat([run.flatten() for run in runs]))
        x = self.embeddings.LayerNorm(x).to(self.stream)
        for layer in self.layers:
            x = layer(x, [run.shape for run in runs])
        return self.classifier(functional.gelu(self.pooler.dense(x.float())))
