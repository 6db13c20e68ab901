"""Our settings as the configuration of a Magpie model, and released checkpoints."""

import io
import tarfile
from pathlib import Path
from typing import Any

import torch
import yaml

from configs.errors import SpeechwashError
from configs.tts import ModelSettings, TrainingSettings

MAX_POSITIONS = 2048
MAX_FRAMES = MAX_POSITIONS - 4  # Of context and speech together, each between two special tokens.
BYTE_TOKENIZER = {"bytes": {"_target_": "AutoTokenizer", "pretrained_model": "google/byt5-small"}}

# What a checkpoint may decide. The rest of its configuration can name code to run.
_SHAPE_KEYS = ("model_type", "embedding_dim", "encoder", "decoder", "context_encoder", "use_moe")
_SHAPE_PREFIXES = ("local_transformer_", "frame_stacking_", "forced_")

Config = dict[str, Any]


def shape_from_settings(model: ModelSettings) -> Config:
    stack = {
        "d_model": model.width,
        "d_ffn": 4 * model.width,
        "sa_n_heads": model.heads,
        "kernel_size": 3,
        "p_dropout": model.dropout,
        "is_causal": False,
        "apply_norm_out": True,
        "use_learnable_pos_emb": True,
        "max_length_causal_mask": MAX_POSITIONS,
    }
    cross_attention = {"has_xattn": True, "xa_d_memory": model.width, "xa_n_heads": model.heads}
    causal = {"is_causal": True, "kernel_size": model.decoder_kernel}
    return {
        "model_type": "decoder_ce" if model.context_layers else "decoder_context_tts",
        "embedding_dim": model.width,
        "encoder": stack | {"n_layers": model.encoder_layers},
        "context_encoder": stack | {"n_layers": model.context_layers},
        "decoder": stack | cross_attention | causal | {"n_layers": model.decoder_layers},
        "local_transformer_type": "autoregressive",
        "local_transformer_n_layers": 1,
        "local_transformer_hidden_dim": model.local_width,
    }


def with_training(shape: Config, training: TrainingSettings) -> Config:
    return shape | {
        "codecmodel_path": "nvidia/",  # Chooses the loader that the adapter stands in for.
        "text_tokenizers": BYTE_TOKENIZER,
        "prior_scaling_factor": 0.5,
        "prior_scaledown_start_step": round(training.prior_fades_from * training.steps),
        "prior_end_step": round(training.prior_ends_at * training.steps),
        "alignment_loss_scale": training.alignment_loss,
        "cfg_unconditional_prob": training.unconditional_share,
        "use_kv_cache_for_inference": True,
    }


def read_checkpoint(path: Path) -> tuple[Config, dict[str, torch.Tensor]]:
    """The shape of the model in a .nemo file, and those of its weights that can carry over."""
    try:
        with tarfile.open(path) as archive:
            members = {Path(member.name).name: member for member in archive if member.isfile()}
            config_file, weights_file = (
                archive.extractfile(members[name]) or io.BytesIO()
                for name in ("model_config.yaml", "model_weights.ckpt")
            )
            config = yaml.safe_load(config_file)
            weights = torch.load(weights_file, map_location="cpu", weights_only=True)
    except (tarfile.TarError, KeyError):
        raise SpeechwashError(
            f"{path} is not a .nemo checkpoint. Check model.checkpoint."
        ) from None
    if "model_type" not in config or config.get("vector_quantizer"):
        raise SpeechwashError(
            f"{path} is not a Magpie model over a codec's own codebooks. Check model.checkpoint."
        )
    if config.get("text_tokenizers") != BYTE_TOKENIZER:
        weights.pop("text_embedding.weight", None)
    shape = {k: v for k, v in config.items() if k in _SHAPE_KEYS or k.startswith(_SHAPE_PREFIXES)}
    return shape, weights
