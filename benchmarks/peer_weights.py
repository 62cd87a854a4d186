"""Loads the weights of Open3D-ML's RandLA-Net into ours, for inference."""

from collections.abc import Mapping

from torch import Tensor

from pointwright.segment.networks.randla import Randla

_PEER_EPSILON = 1e-6
_BLOCK_LAYERS = {
    "narrow": "mlp1",
    "aggregation.encode.0": "lse1.mlp",
    "aggregation.mix.0": "pool1.mlp",
    "aggregation.encode.1": "lse2.mlp",
    "aggregation.mix.1": "pool2.mlp",
    "widen": "mlp2",
    "shortcut": "shortcut",
}


def load_peer_weights(network: Randla, peer: Mapping[str, Tensor]) -> None:
    """Fill every weight of `network` from the peer's state dict."""
    state = {
        "classifier.weight": peer["fc1.3.conv.weight"].flatten(1),
        "classifier.bias": peer["fc1.3.conv.bias"],
    }
    layers = {"bottleneck": "mlp", "head.0": "fc1.0", "head.1": "fc1.1"}
    for depth in range(len(network.encoder)):
        block = f"encoder.{depth}"
        layers |= {f"{block}.{ours}": f"{block}.{its}" for ours, its in _BLOCK_LAYERS.items()}
        layers[f"decoder.{depth}"] = f"decoder.{len(network.decoder) - 1 - depth}"
        for step in range(2):
            scores = peer[f"{block}.pool{step + 1}.score_fn.0.weight"]
            state[f"{block}.aggregation.score.{step}.weight"] = scores

    epsilon = network.stem.norm.eps
    parts = {ours: (f"{its}.conv", f"{its}.batch_norm") for ours, its in layers.items()}
    for ours, (linear, norm) in {"stem": ("fc0", "bn0"), **parts}.items():
        weight = peer[f"{linear}.weight"].flatten(1)
        # Its decoder is made of transposed convolutions.
        state[f"{ours}.linear.weight"] = weight.T if ours.startswith("decoder") else weight
        for name in ("weight", "bias", "num_batches_tracked"):
            state[f"{ours}.norm.{name}"] = peer[f"{norm}.{name}"]
        # Our layers have no bias and another epsilon; the statistics take up both.
        state[f"{ours}.norm.running_mean"] = peer[f"{norm}.running_mean"] - peer[f"{linear}.bias"]
        state[f"{ours}.norm.running_var"] = peer[f"{norm}.running_var"] + _PEER_EPSILON - epsilon
    network.load_state_dict(state)
