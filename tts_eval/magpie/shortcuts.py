"""Cheaper ways to the results of NeMo's Magpie."""

from typing import Any

import torch
from torch.nn import functional

from configs.errors import import_extra
from tts_eval.quiet import quiet

with quiet():
    magpietts = import_extra("nemo.collections.tts.models.magpietts", "tts")
    from nemo.collections.tts.models import MagpieTTSModel


class LastPosition(torch.nn.Module):
    """Each step of synthesis projects every frame so far, and reads only the last."""

    def __init__(self, projection: torch.nn.Module) -> None:
        super().__init__()
        self.projection = projection

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.projection(hidden[:, -1:])


class LeanMagpie(MagpieTTSModel):
    """The real model, with a step count of our own and a cheaper way to the same loss."""

    step = 0

    @property
    def global_step(self) -> int:
        return self.step

    def check_frame_stacking_config_validity(self) -> None:
        """NeMo refuses the prior and the alignment loss on stacked frames, as untested.

        Both count decoder steps, and work once the prior does too. A checkpoint needs them, since
        its text embedding is learned anew. Its other checks are of parts that we never switch on.
        """

    def lean_loss(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """The loss of `process_batch`, which spends most of its time on logits that it masks."""
        if self.frame_stacking_factor > 1 or self.use_moe or self._local_kind != "autoregressive":
            return self.process_batch(batch)["loss"]
        given = self.prepare_context_tensors(batch)
        conditions = given.cond, given.cond_mask
        context = given.additional_decoder_input, given.additional_decoder_mask
        text, text_mask, voice, voice_mask, prior = *conditions, *context, given.attn_prior
        blind = self.training and torch.rand(1).item() < self.cfg_unconditional_prob
        if blind:
            text, text_mask, voice, voice_mask, prior = self.prepare_dummy_cond_for_cfg(
                *conditions, *context
            )
        codes, lengths = magpietts.add_special_tokens(
            batch["audio_codes"], batch["audio_codes_lens"], self.audio_bos_id, self.audio_eos_id
        )
        frames, spoken = lengths - 1, magpietts.get_mask_from_lengths(lengths - 1)
        # [batch, frames, codebooks, width], looked up once for both transformers.
        embedded = torch.stack([e(codes[:, n]) for n, e in enumerate(self.audio_embeddings)], dim=2)
        decoded = self.decoder(
            torch.cat([voice, embedded[:, :-1].mean(dim=2) * spoken[..., None]], dim=1),
            torch.cat([voice_mask, spoken], dim=1),
            cond=text,
            cond_mask=text_mask,
            attn_prior=prior,
        )
        hidden = decoded["output"][:, voice.shape[1] :][spoken]
        loss = self._code_loss(hidden, embedded[:, 1:][spoken], codes.mT[:, 1:][spoken])
        if self.alignment_loss_scale and not blind:
            scores = [a["cross_attn_probabilities"][1] for a in decoded["attn_probabilities"]]
            loss += self.compute_alignment_loss(scores, given.text_lens, frames, voice.shape[1])
        return loss

    def _code_loss(
        self, hidden: torch.Tensor, embedded: torch.Tensor, targets: torch.Tensor
    ) -> torch.Tensor:
        """[frames, width], [frames, codebooks, width] and [frames, codebooks], without padding."""
        count, spare = targets.numel(), -len(targets) % 32  # oneDNN compiles for each new shape.
        targets = functional.pad(targets, (0, 0, 0, spare), value=-100)
        steps = torch.cat([hidden[:, None], embedded[:, :-1]], dim=1)
        steps = functional.pad(steps, (0, 0, 0, 0, 0, spare))
        local = self.local_transformer(
            self.local_transformer_in_projection(steps), torch.ones_like(targets, dtype=torch.bool)
        )["output"]
        total = _cross_entropy(self.final_proj(steps[:, 0]).view(targets.numel(), -1), targets)
        heads = zip(self.local_transformer_out_projections, local.unbind(1), targets.T, strict=True)
        return sum((_cross_entropy(head(x), wanted) for head, x, wanted in heads), total) / count

    @property
    def _local_kind(self) -> str:
        return self.local_transformer_type.value


def _cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Summed. On a CPU a wider copy of the logits would cost more than the softmax itself."""
    with torch.autocast("cpu", enabled=False):
        losses = functional.nll_loss(logits.log_softmax(1), targets.flatten(), reduction="none")
    return losses.float().sum()


def pointwise(layer: Any, x: torch.Tensor, x_mask: torch.Tensor) -> torch.Tensor:
    """A feed-forward layer of width-1 convolutions, as the matrix products that they are."""
    inner = layer.non_linearity(functional.linear(x, layer.proj.conv.weight.squeeze(2)))
    outer = functional.linear(inner, layer.o_net.conv.weight.squeeze(2))
    return layer.dropout(outer * x_mask[..., None])
