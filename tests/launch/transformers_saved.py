"""Compares what a model's layers save for the backward pass in transformers with the prediction.

    transformers_saved.py RINGCAST [MODEL...]

A model is a preset, or a config such as '{"model_type":"olmo2"}'. It runs on PyTorch's meta device,
so no GPU is needed.
"""

import sys

import torch
from collect import ROOT, ask, config_of
from transformers import AttentionInterface, AutoConfig, AutoModel

TOKENS = 4096
FEW, MANY = 6, 12  # The difference between two depths leaves out all but the layers.
ONE_GPU = {"gpus": 1, "framework": "transformers", "recompute": "none", "tokens": TOKENS}


class Attention(torch.autograd.Function):
    """It saves what FlashAttention does."""

    @staticmethod
    def forward(context, q, k, v):
        out = q.new_empty(*q.transpose(1, 2).shape[:-1], v.shape[-1])
        context.save_for_backward(q, k, v, out, q.new_empty(q.shape[:-1], dtype=torch.float32))
        return out


def saved_bytes(config, layers):
    config = AutoConfig.for_model(**config | {"num_hidden_layers": layers})
    with torch.device("meta"):
        model = AutoModel.from_config(config, dtype=torch.bfloat16, attn_implementation="saving")
        tokens = torch.zeros(1, TOKENS, dtype=torch.long)
    storages = set()
    with torch.autograd.graph.saved_tensors_hooks(lambda t: storages.add(t.untyped_storage()), id):
        model(tokens, use_cache=False)
    weights = {weight.untyped_storage() for weight in model.parameters()}
    return sum(storage.nbytes() for storage in storages - weights)


def predicted_bytes(ringcast, model, layers):
    # So long a batch puts the peak at the loss, when every layer's tensors are alive.
    keys = ONE_GPU | {"model": model, "layers": layers, "batch": 64}
    return ask(ringcast, "predict", keys)["step"]["memory"]["activations_bytes"] / keys["batch"]


def error_of(ringcast, model):
    config = config_of(model)
    saved = saved_bytes(config, MANY) - saved_bytes(config, FEW)
    predicted = predicted_bytes(ringcast, model, MANY) - predicted_bytes(ringcast, model, FEW)
    print(f"{model:24} {saved / TOKENS / (MANY - FEW):9.0f} B a token {predicted / saved - 1:+.1%}")
    return predicted / saved - 1


def main(ringcast, *models):
    AttentionInterface.register("saving", lambda _, *qkv, **__: (Attention.apply(*qkv[:3]), None))
    presets = sorted(path.stem for path in (ROOT / "sim/model/presets").glob("*.json"))
    # Diffusion models have no model_type, and the settings do not launch Llama 4's layers.
    launched = [
        name for name in presets if "model_type" in config_of(name) and "llama4" not in name
    ]
    errors = [error_of(ringcast, model) for model in models or launched]
    return 0 if max(map(abs, errors)) < 0.03 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
