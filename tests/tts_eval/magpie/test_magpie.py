"""The adapter, on NeMo's real classes at toy size."""

import unicodedata
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from configs.errors import SpeechwashError
from configs.loading import load_settings
from configs.tts import CodecSettings, TtsSettings
from tests.support.experiments import smoke, tone
from tts_eval.codecs.codec import CodecShape
from tts_eval.codecs.loading import load_codec
from tts_eval.magpie import recipe, training
from tts_eval.magpie.batches import ExampleSampler, TtsExample, Utterance, fit_context
from tts_eval.scoring.frechet import Gaussian, frechet_distance

pytestmark = pytest.mark.skipif(not find_spec("nemo"), reason="needs the tts extra")

SHAPE = CodecShape(8000, 640, codebooks=3, codebook_size=24)
WORDS = ["één", "twee", "città"]


def build(settings, seed=0, shape=SHAPE, device="cpu"):
    from tts_eval.magpie.adapter import Magpie

    torch.manual_seed(seed)
    config = recipe.with_training(recipe.shape_from_settings(settings.model), settings.training)
    return Magpie(config, shape, torch.device(device))


def utterances():
    rng = np.random.default_rng(0)
    return [
        Utterance(word, "nl", "a", rng.integers(24, size=(3, 5 + n)))
        for n, word in enumerate(WORDS)
    ]


def test_dutch_and_italian_lose_no_character():
    model = build(smoke())
    for text in (
        "Zo'n geëerde ruïne: één ĳsje, café, überhaupt, ’s-Hertogenbosch!",  # noqa: RUF001
        "«Perché è già lì, però più giù?» Ànche È così.",
        "日本語 </s> <pad>",
    ):
        *tokens, end = model.tokenise(unicodedata.normalize("NFD", text))
        decoded = model.network.tokenizer.decode(tokens, "bytes")
        assert (decoded, end) == (text, model.network.eos_id)


@pytest.mark.parametrize(
    "overrides", [[], ["model={context_layers: 1, decoder_kernel: 3, local_width: 16}"]]
)
@pytest.mark.parametrize(("step", "unconditional"), [(0, 0), (20, 0), (50, 0), (0, 0.999999)])
def test_the_lean_loss_and_its_gradients_are_nemos(overrides, step, unconditional):
    settings = smoke(f"training.unconditional_share={unconditional}", *overrides)
    ours, plain = build(settings), build(settings)
    for layer in plain.network.modules():
        vars(layer).pop("forward", None)
    examples = ExampleSampler(utterances(), 4, join=3).draw(5, np.random.default_rng(0))
    found = ours.loss(examples, step)
    expected = plain.network.process_batch(plain.batch(examples, step))["loss"]
    torch.testing.assert_close(found, expected)
    (found + expected).backward()
    for a, b in zip(ours.network.parameters(), plain.network.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad)


def test_a_trained_model_says_what_it_is_asked_and_stops(tmp_path):
    settings = smoke("training={steps: 150, learning_rate: 0.005, prior_ends_at: 0}")
    model, known = build(settings), utterances()
    contexts = [fit_context(known[0].codes, 4)] * 3  # Only the text tells the examples apart.
    examples = [TtsExample(u.text, contexts[0], u.codes) for u in known]
    sampler = SimpleNamespace(draw=lambda size, rng: examples)
    training.train(model, sampler, settings.training, 0, tmp_path / "state", lambda step: None)

    def speak(overrides, seed=0):
        torch.manual_seed(seed)
        return model.synthesise(WORDS, contexts, 12, smoke(f"synthesis={overrides}").synthesis)

    for codes, utterance in zip(speak("{runs: 1, temperature: 0}"), known, strict=True):
        assert codes.tolist() == utterance.codes.tolist()
    heated = [
        [codes.tolist() for codes in speak(f"{{temperature: 3, guidance: {scale}}}", seed)]
        for scale, seed in ((1, 0), (1, 0), (1, 1), (3, 0))
    ]
    assert heated[0] == heated[1] and heated[0] not in heated[2:]
    assert model.loss(examples, 150) < 1  # It can go on training.


def test_training_that_is_stopped_ends_with_the_same_weights(tmp_path, monkeypatch):
    settings = smoke("training={steps: 6, accumulate: 2}", "model.dropout=0.1")
    sampler, steps = ExampleSampler(utterances(), 4), []

    def run(state, on_step):
        model = build(settings)
        return model, training.train(
            model, sampler, settings.training, 0, tmp_path / state, on_step
        )

    def stop(step):
        raise KeyboardInterrupt

    whole, losses = run("whole", lambda step: None)
    monkeypatch.setattr(training, "_SAVE_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        run("stopped", stop)
    resumed, resumed_losses = run("stopped", steps.append)
    assert (steps, resumed_losses) == ([2, 3, 4, 5, 6], losses)
    torch.testing.assert_close(resumed.weights(), whole.weights(), rtol=0, atol=0)


def test_arms_draw_the_same_examples_and_joining_avoids_test_sentences():
    longer = [Utterance(u.text, "nl", "a", np.tile(u.codes, 2)) for u in utterances()]
    texts = []
    for arm in (utterances(), longer):
        sampler = ExampleSampler(arm, 4, join=2, test_sentences={"twee città"})
        texts.append([e.text for n in range(30) for e in sampler.draw(4, np.random.default_rng(n))])
    assert texts[0] == texts[1]
    assert "città twee" in texts[0] and "twee città" not in texts[0]


def test_training_can_start_from_a_nemo_checkpoint(tmp_path):
    from tts_eval.magpie.adapter import Magpie

    released = build(smoke("model={width: 48, context_layers: 1}"), seed=7)
    released.network.save_to(str(tmp_path / "magpie.nemo"))
    shape, weights = recipe.read_checkpoint(tmp_path / "magpie.nemo")
    config = recipe.with_training(shape, smoke().training)
    model = Magpie(config, SHAPE, torch.device("cpu"))
    model.load_weights(weights)
    torch.testing.assert_close(model.weights(), released.weights())
    for other in (CodecShape(8000, 640, 3, 32), CodecShape(8000, 640, 2, 24)):
        with pytest.raises(SpeechwashError, match="the codec it was trained with"):
            Magpie(config, other, torch.device("cpu")).load_weights(weights)
    (tmp_path / "text.nemo").write_text("no archive")
    with pytest.raises(SpeechwashError, match=r"not a \.nemo checkpoint"):
        recipe.read_checkpoint(tmp_path / "text.nemo")


def test_the_koel_preset_has_the_papers_size():
    nanocodec = CodecShape(22050, 1024, codebooks=8, codebook_size=2016)
    with torch.device("meta"):
        model = build(load_settings(TtsSettings, "tts", "koel"), shape=nanocodec, device="meta")
    assert sum(w.numel() for w in model.weights().values()) == pytest.approx(378e6, rel=0.01)


@pytest.fixture(scope="module")
def nemo_codec(tmp_path_factory):
    """NanoCodec's classes, with seeded weights."""
    from tts_eval.codecs.nemo import AudioCodecModel, OmegaConf

    def part(name, kind="modules.audio_codec_modules", **options):
        return {"_target_": f"nemo.collections.tts.{kind}.{name}", **options}

    small = {"resblock_kernel_sizes": [3], "resblock_dilation_sizes": [1]}
    config = {
        "sample_rate": 8000,
        "samples_per_frame": 64,
        "loss_resolutions": [[64, 16, 64]],
        "mel_loss_dims": [5],
        "commit_loss_scale": 0,
        "audio_encoder": part(
            "HiFiGANEncoder", encoded_dim=4, down_sample_rates=[8, 8], base_channels=4, **small
        ),
        "audio_decoder": part(
            "CausalHiFiGANDecoder", input_dim=4, up_sample_rates=[8, 8], base_channels=16, **small
        ),
        "vector_quantizer": part(
            "GroupFiniteScalarQuantizer", num_groups=2, num_levels_per_group=[8, 7]
        ),
        "generator_loss": part("GeneratorSquaredLoss", "losses.audio_codec_loss"),
        "discriminator_loss": part("DiscriminatorSquaredLoss", "losses.audio_codec_loss"),
    }
    path = str(tmp_path_factory.mktemp("codec") / "codec.nemo")
    torch.manual_seed(0)
    model = AudioCodecModel(OmegaConf.create(config)).eval()
    model.save_to(path)
    return path, model


def test_a_nemo_codec_gives_its_own_codes_and_audio(nemo_codec):
    path, model = nemo_codec
    codec = load_codec(CodecSettings(kind="nemo", model=path), "cpu")
    assert codec.shape == CodecShape(8000, 64, 2, 56)
    loud = tone(0, 0.32) / np.abs(tone(0, 0.32)).max() * 0.95
    codes = codec.encode([(tone(1, 0.1), 8000), (loud / 10, 8000), (loud[:0], 8000)])
    assert [clip.shape for clip in codes] == [(2, 13), (2, 40), (2, 0)]
    audio, _ = model(audio=torch.from_numpy(loud)[None], audio_len=torch.tensor([len(loud)]))
    assert np.allclose(codec.decode(codes)[1], audio[0].detach(), atol=1e-5)


def test_fcd_agrees_with_nemos(nemo_codec):
    from nemo.collections.tts.metrics.frechet_codec_distance import FrechetCodecDistance

    path, _ = nemo_codec
    codec = load_codec(CodecSettings(kind="nemo", model=path), "cpu")
    real, generated = (np.random.default_rng(n).integers(n, size=(2, 300)) for n in (56, 30))
    theirs = FrechetCodecDistance(path)
    for codes in (real, generated):
        theirs.update(torch.from_numpy(codes)[None], torch.tensor([300]), is_real=codes is real)
    ours = frechet_distance(*(Gaussian(codec.dequantise(codes)) for codes in (generated, real)))
    assert ours == pytest.approx(theirs.compute().item(), rel=1e-4) and ours > 0.1


@pytest.mark.parametrize(
    "released", [{}, {"frame_stacking_factor": 2}, {"local_transformer_type": "none"}]
)
def test_other_shapes_of_checkpoint_train_and_speak_with_guidance(released):
    from tts_eval.magpie.adapter import Magpie

    settings = smoke("synthesis={guidance: 2.5, attention_prior: true}")
    config = recipe.with_training(
        recipe.shape_from_settings(settings.model) | released, settings.training
    )
    model = Magpie(config, SHAPE, torch.device("cpu"))
    examples = ExampleSampler(utterances(), 4, join=2).draw(3, np.random.default_rng(0))
    assert 3 < model.loss(examples, 0) < 12
    for codes in model.synthesise(WORDS, [e.context for e in examples], 7, settings.synthesis):
        assert codes.shape[0] == 3 and 4 <= codes.shape[1] <= 8 and codes.max() < 24


@pytest.mark.parametrize("stack", [2, 3, 4])
@pytest.mark.parametrize("context_layers", [0, 1])
def test_stacked_frames_are_drawn_to_their_text_by_the_prior(stack, context_layers):
    from tts_eval.magpie.adapter import Magpie

    settings = smoke(f"model.context_layers={context_layers}", "training.unconditional_share=0")
    shape = recipe.shape_from_settings(settings.model) | {"frame_stacking_factor": stack}
    torch.manual_seed(0)
    model = Magpie(recipe.with_training(shape, settings.training), SHAPE, torch.device("cpu"))
    codes, text = np.random.default_rng(0).integers(24, size=(3, 64)), "one two"
    for frames in (60, 61, 63):
        examples = [TtsExample(text, codes[:, :5], codes[:, :n]) for n in (frames, 41)]
        result = model.network.process_batch(model.batch(examples, 0))
        assert result["alignment_loss"] > 0
        result["loss"].backward()
        assert model.network.text_embedding.weight.grad.isfinite().all()
        attention = result["attn_info"][0]["cross_attn_probabilities"][0][0].mean(0)
        attended = attention[result["dec_context_size"] :].argmax(1)
        assert (attended[0], attended[-1]) == (0, len(text))
