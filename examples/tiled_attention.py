"""A tiled float16 attention kernel with its own backward, against plain attention.

xenvdiff capture tiled_attention.py:plain --reference -o a.h5
xenvdiff capture tiled_attention.py:tiled --reference -o b.h5     # or :faulty
"""

import torch

TILE = 16


class TiledAttention(torch.autograd.Function):
    @staticmethod
    def forward(context, query, key, value, faulty):
        scale = query.shape[-1] ** -0.5
        peak = torch.full(query.shape[:-1], -float("inf"))
        total, mixed = torch.zeros_like(peak), torch.zeros(query.shape)
        for keys, values in zip(key.split(TILE, -2), value.split(TILE, -2)):
            scores = query.float() @ keys.float().mT * scale
            new_peak = torch.maximum(peak, scores.amax(-1))
            weights, fade = (scores - new_peak[..., None]).exp(), (peak - new_peak).exp()
            total = total * fade + weights.sum(-1)
            mixed = mixed * fade[..., None] + weights.half().float() @ values.float()
            peak = new_peak
        output = (mixed / total[..., None]).half()
        context.save_for_backward(query, key, value, output, peak + total.log())
        context.scale, context.faulty = scale, faulty
        return output

    @staticmethod
    def backward(context, gradient):
        query, key, value, output, log_total = (t.float() for t in context.saved_tensors)
        products = gradient.float() * output
        # The fault: the row sum stops one element early.
        row_sum = (products[..., :-1] if context.faulty else products).sum(-1, keepdim=True)
        for_query, for_keys, for_values = torch.zeros_like(query), [], []
        for keys, values in zip(key.split(TILE, -2), value.split(TILE, -2)):
            weights = (query @ keys.mT * context.scale - log_total[..., None]).exp()
            for_scores = weights * (gradient.float() @ values.mT - row_sum) * context.scale
            for_query += for_scores @ keys
            for_keys.append(for_scores.mT @ query)
            for_values.append(weights.mT @ gradient.float())
        return (
            for_query.half(),
            torch.cat(for_keys, -2).half(),
            torch.cat(for_values, -2).half(),
            None,
        )


def _run(attention):
    generator = torch.Generator().manual_seed(0)
    query, key, value = (
        torch.randn(2, 2, 64, 32, generator=generator).half().requires_grad_() for _ in range(3)
    )
    return {"query": query, "key": key, "value": value, "output": attention(query, key, value)}


def plain():
    return _run(lambda q, k, v: (q @ k.mT * 32**-0.5).float().softmax(-1).half() @ v)


def tiled():
    return _run(lambda q, k, v: TiledAttention.apply(q, k, v, False))


def faulty():
    return _run(lambda q, k, v: TiledAttention.apply(q, k, v, True))
