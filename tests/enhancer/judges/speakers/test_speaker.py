import numpy as np
import pytest
import torch

from enhancer.judges.parts import Unscorable
from enhancer.judges.pretrained import ModelUnavailable
from enhancer.judges.speakers.encoder import kaldi_filterbank, load_speaker_encoder

RATE = 16000


def check_embeddings(encoder, sentences):
    first, second = sentences[0][0], sentences[1][0]
    vector = encoder.embed(first, RATE)
    assert np.linalg.norm(vector) == pytest.approx(1)
    assert encoder.embed(first * np.float32(0.01), RATE) == pytest.approx(vector, abs=1e-3)
    assert encoder.embed(second, RATE) != pytest.approx(vector, abs=1e-4)
    assert np.isfinite(encoder.embed(first[8000:8400], RATE)).all()
    with pytest.raises(Unscorable):
        encoder.embed(first * 0, RATE)


def test_the_default_model_tells_two_voices_apart(sentences):
    encoder = load_speaker_encoder()
    vectors = np.stack([encoder.embed(clip, RATE) for clip, _ in sentences])
    voices = np.arange(len(vectors)) % 2
    assert np.array_equal(vectors @ vectors.T > encoder.threshold, voices[:, None] == voices)
    check_embeddings(encoder, sentences)


@pytest.mark.parametrize(
    ("name", "window"), [("hamming", np.hamming(400)), ("povey", np.hanning(400) ** 0.85)]
)
def test_the_filterbank_is_kaldis(sentences, name, window):
    from lhotse.features.kaldi.layers import Wav2LogFilterBank

    audio = sentences[0][0] * 32768 + np.random.default_rng(0).normal(0, 1, len(sentences[0][0]))
    with pytest.warns(UserWarning, match="snip_edges"):
        kaldi = Wav2LogFilterBank(window_type=name, snip_edges=True, high_freq=0)
    expected = kaldi(torch.tensor(audio, dtype=torch.float32)[None])[0].numpy()
    assert kaldi_filterbank(audio, window) == pytest.approx(expected, abs=0.02)


def test_wespeaker_file(sentences, tmp_path):
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 14]>
        speaker (float[batch, frames, 80] feats) => (float[batch, 80] embs) {
            embs = ReduceL2<axes = [1], keepdims = 0>(feats)
        }""")
    onnx.save(model, tmp_path / "speaker.onnx")
    check_embeddings(load_speaker_encoder(str(tmp_path / "speaker.onnx")), sentences)
    with pytest.raises(ModelUnavailable, match="does not exist"):
        load_speaker_encoder(str(tmp_path / "other.onnx"))
    (tmp_path / "page.onnx").write_text("<html>")
    with pytest.raises(ModelUnavailable, match="cannot be loaded"):
        load_speaker_encoder(str(tmp_path / "page.onnx"))


def test_campplus_tells_two_voices_apart(sentences, campplus_file):
    encoder = load_speaker_encoder(str(campplus_file))
    vectors = np.stack([encoder.embed_for_naming(clip, RATE) for clip, _ in sentences])
    voices = np.arange(len(vectors)) % 2
    assert np.array_equal(vectors @ vectors.T > encoder.threshold, voices[:, None] == voices)
    check_embeddings(encoder, sentences)


def test_transformers_x_vector_model(sentences, tmp_path):
    import transformers

    torch.manual_seed(0)
    config = transformers.WavLMConfig(
        hidden_size=48, num_hidden_layers=1, intermediate_size=8, conv_dim=[8] * 7, tdnn_dim=[8] * 5
    )
    config.initializer_range = 0.3
    transformers.WavLMForXVector(config).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    check_embeddings(load_speaker_encoder(str(tmp_path)), sentences)


def test_titanet_file(sentences, tmp_path):
    models = pytest.importorskip("nemo.collections.asr.models")
    from omegaconf import OmegaConf

    def module(name, **settings):
        return {"_target_": f"nemo.collections.asr.modules.{name}", **settings}

    block = {"filters": 16, "repeat": 1, "kernel": [3], "stride": [1], "dilation": [1]}
    block |= {"dropout": 0.0, "residual": False, "separable": True, "se": True}
    config = {
        "preprocessor": module("AudioToMelSpectrogramPreprocessor", features=80),
        "encoder": module("ConvASREncoder", feat_in=80, activation="relu", jasper=[block]),
        "decoder": module(
            "SpeakerDecoder", feat_in=16, num_classes=2, pool_mode="attention", emb_sizes=8
        ),
    }
    torch.manual_seed(0)
    models.EncDecSpeakerLabelModel(OmegaConf.create(config)).save_to(str(tmp_path / "small.nemo"))
    check_embeddings(load_speaker_encoder(str(tmp_path / "small.nemo")), sentences)
