"""One forward pass of a pretrained model; xenvdiff derives the gradients. Needs transformers.

xenvdiff capture pretrained.py:distilgpt2 -o a.h5
"""

import sys

import torch
import transformers

TEXT = "Two machines ran the same program, and the last digits of their answers disagreed."


def distilgpt2():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    result = model(tokens, labels=tokens)
    return {"model": model, "logits": result.logits, "loss": result.loss}


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    return {"model": model, "embedding": model(**tokens).last_hidden_state.mean(1)}


def resnet50():
    """With a number after `--`, one layer's backward is off by that fraction."""
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    fault = float(sys.argv[1]) if sys.argv[1:] else 0.0
    if fault:
        layer = model.resnet.encoder.stages[2].layers[1].layer[1].convolution
        layer.register_full_backward_hook(lambda _, inward, __: (inward[0] * (1 + fault),))
    images = torch.rand(2, 3, 224, 224, generator=torch.Generator().manual_seed(0)) * 4 - 2
    result = model(images, labels=torch.tensor([3, 7]))
    return {"model": model, "logits": result.logits, "loss": result.loss}
