"""NVIDIA's released RE-USE weights: where they are, and what their tensors are called here."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from enhancer.networks.paper_offline import PaperOffline, PaperOfflineArchitecture
from enhancer.networks.paper_realtime import PaperRealtime, PaperRealtimeArchitecture
from enhancer.weights.errors import CheckpointError


@dataclass(frozen=True)
class Release:
    repo_id: str
    revision: str
    licence: str
    commercial: bool | None  # None: not known to us

    @property
    def notice(self) -> str | None:
        if self.commercial:
            return None
        terms = "has its own terms" if self.commercial is None else "is for non-commercial use only"
        return f"Licence: {self.repo_id} {terms}. See https://huggingface.co/{self.repo_id}"


RELEASES = {
    "reuse": Release(
        "nvidia/NVIDIA-NemotronLabs-RE-USE",
        "31f82f2efad1095034492f236e8dac9239ba713b",
        "OpenMDW-1.1",
        commercial=True,
    ),
    "reuse-laughter": Release(
        "nvidia/NVIDIA-NemotronLabs-RE-USE-laughter",
        "1b1521dd659608e1e063ada83e0acfe1da473a8b",
        "see its model card",
        commercial=None,
    ),
    "nvidia/RE-USE": Release(
        "nvidia/RE-USE",
        "761905064ea1ea882e015e20a64e2e9d28458890",
        "non-commercial",
        commercial=False,
    ),
    "reuse-realtime": Release(
        "nvidia/Real-time_RE-USE",
        "4c0c186272ca853cd18d832fc5c28777b62f32d1",
        "non-commercial",
        commercial=False,
    ),
}
# Asked for by its Hub id, a release is still pinned, and its licence still shown.
RELEASES |= {release.repo_id: release for release in RELEASES.values()}


def fetch_release(name: str) -> Path:
    """The weights file of a release, downloaded once."""
    from catalogs.hub.models import fetch_model

    release = RELEASES[name]
    if release.notice:
        print(release.notice, file=sys.stderr)
    return fetch_model(release.repo_id, release.revision)


def network_from_published(tensors: dict[str, Tensor]) -> nn.Module:
    """The network that a file of bare tensors holds, recognised by their names."""
    network = _empty_network(tensors)
    weights = {}
    for name, wanted in network.state_dict().items():
        published = _published_name(name, isinstance(network, PaperRealtime))
        if published not in tensors:
            raise CheckpointError(f"These RE-USE weights are incomplete: {published} is missing.")
        if tensors[published].shape != wanted.shape:
            raise CheckpointError(
                f"In these RE-USE weights {published} has shape {list(tensors[published].shape)}, "
                f"and the published layout has {list(wanted.shape)}."
            )
        weights[name] = tensors[published]
    network.load_state_dict(weights)
    if unknown := sorted(tensors.keys() - published_tensors(network).keys()):
        raise CheckpointError(f"The published RE-USE layout has no tensor {unknown[0]}.")
    return network


def published_tensors(network: PaperOffline | PaperRealtime) -> dict[str, Tensor]:
    """A paper-size network's weights under the released names."""
    weights = network.state_dict()
    if isinstance(network, PaperOffline):
        return {_published_name(name, False): tensor for name, tensor in weights.items()}
    # The release also holds decoders that no exit uses; they get the nearest exit's weights.
    exits = network.architecture.exits
    slots = {str(layer): max(layer, exits[0]) for layer in range(1, exits[-1] + 1)}
    for slot, layer in (slots | {"shared": exits[-1]}).items():
        weights |= network.decoder(layer).state_dict(prefix=f"decoders.{slot}.")
    return {_published_name(name, True): tensor.clone() for name, tensor in weights.items()}


def _empty_network(tensors: dict[str, Tensor]) -> PaperOffline | PaperRealtime:
    blocks = len({name.split(".")[1] for name in tensors if name.startswith("TSMamba.")})
    if (first := tensors.get("dense_encoder.dense_conv_1.0.weight")) is not None:
        guided = first.shape[1:2] == (4,)
        return PaperOffline(PaperOfflineArchitecture(blocks, len(first), guided))
    if (first := tensors.get("dense_encoder.dense_conv_1_1.0.weight")) is not None and blocks >= 3:
        architecture = PaperRealtimeArchitecture(blocks, shared_decoder=False, channels=len(first))
        return PaperRealtime(architecture)
    raise CheckpointError(
        "This file is neither a speechwash checkpoint nor in a published RE-USE layout."
    )


# Applied in order to one of our names. A unit's parts are numbered, as in an nn.Sequential.
_RENAMES = (
    (r"^entrance\.", "dense_encoder.dense_conv_1."),
    (r"^entrances\.(\d)\.", lambda match: f"dense_encoder.dense_conv_1_{int(match[1]) + 1}."),
    (r"^encoder\.down\.", "dense_encoder.dense_conv_2."),
    (r"^encoder\.", "dense_encoder."),
    (r"^(decoder|decoders\.shared)\.(\w+)\.", r"\2_decoder."),
    (r"^decoders\.(\d+)\.(\w+)\.", lambda match: f"{match[2]}_decoder_list.{int(match[1]) - 1}."),
    (r"^magnitude(.*)\.heads\.0\.", r"magnitude\1.final_conv."),
    (r"^magnitude", "mask"),
    (r"\.heads\.0\.", ".phase_conv_r."),
    (r"\.heads\.1\.", ".phase_conv_i."),
    (r"\.dense\.units\.", ".dense_block.dense_block."),
    (r"\.up_bins\.", ".up_conv1."),
    (r"\.up_frames\.", ".up_conv2."),
    (r"^blocks\.(\d+)\.time\.", r"TSMamba.\1.time_mamba."),
    (r"^blocks\.(\d+)\.frequency\.", r"TSMamba.\1.freq_mamba."),
    (r"\.(forwards|mixer)\.(scan\.)?", ".forward_blocks."),
    (r"\.backwards\.(scan\.)?", ".backward_blocks."),
    (r"\.projection\.", ".output_proj."),
)


def _published_name(name: str, causal: bool) -> str:
    if not name.startswith("blocks.") and ".heads." not in name:
        unit, part, leaf = name.rsplit(".", 2)
        # In the real-time release, a dense unit starts with its padding.
        number = ("conv", "norm", "activation").index(part) + (causal and ".dense." in name)
        wrapped = (part == "conv" and ".up_" in name) or (part == "norm" and causal)
        name = f"{unit}.{number}.{part}.{leaf}" if wrapped else f"{unit}.{number}.{leaf}"
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
