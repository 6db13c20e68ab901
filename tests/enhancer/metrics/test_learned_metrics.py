"""NISQA, UTMOS, SpeechBERTScore and LPS, on seeded weights of their real classes."""

import io
import json

import numpy as np
import pytest
import torch
import transformers
from scipy.spatial.distance import cdist

from catalogs.audio.resample import resample
from enhancer.judges.parts import Unscorable
from enhancer.judges.pretrained import ModelUnavailable, fetch_pretrained
from enhancer.metrics import opinion
from enhancer.metrics.content import PhonemeSimilarity, SpeechBertScore

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "conv_dim": [16] * 7,
}
NISQA = {
    "cnn_c_out_1": 4, "cnn_c_out_2": 4, "cnn_c_out_3": 64, "cnn_dropout": 0,
    "cnn_kernel_size": (3, 3),
    "cnn_pool_1": [24, 7], "cnn_pool_2": [12, 5], "cnn_pool_3": [6, 3], "ms_fmax": 8000,
    "ms_hop_length": 0.01, "ms_max_segments": 40, "ms_n_fft": 1024, "ms_n_mels": 48,
    "ms_seg_hop_length": 100, "ms_seg_length": 15, "ms_win_length": 0.02, "pool_att_dropout": 0,
    "pool_att_h": 8, "td_sa_d_model": 64, "td_sa_dropout": 0, "td_sa_h": 8, "td_sa_nhead": 1,
    "td_sa_num_layers": 1,
}  # fmt: skip


def saved(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def test_speechbertscore_is_the_mean_best_cosine_of_the_estimates_frames(sentences, tmp_path):
    torch.manual_seed(0)
    model = transformers.HubertModel(transformers.HubertConfig(**SMALL)).eval()
    model.save_pretrained(tmp_path)
    reference, estimate = sentences[0][0], sentences[1][0][:16000]
    with torch.no_grad():
        states = [
            model(torch.tensor(x)[None], output_hidden_states=True).hidden_states[2][0]
            for x in (estimate, reference)
        ]
    score = SpeechBertScore(str(tmp_path), 2, "cpu")
    expected = (1 - cdist(*states, "cosine")).max(axis=1).mean()
    assert score(reference, estimate, 16000) == pytest.approx(expected, abs=1e-5)
    assert score(reference, reference, 16000) == pytest.approx(1)
    with pytest.raises(ModelUnavailable, match="has 3 layers"):
        SpeechBertScore(str(tmp_path), 8, "cpu")


def test_lps_agrees_with_the_models_own_tokenizer(sentences, tmp_path):
    import jiwer

    torch.manual_seed(0)
    vocabulary = {"<pad>": 0, "a": 1, "tʃ": 2, "ə": 3, "oʊ": 4}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(vocab_size=5, **SMALL)).eval()
    features = transformers.Wav2Vec2FeatureExtractor()
    model.save_pretrained(tmp_path)
    features.save_pretrained(tmp_path)
    tokenizer = transformers.Wav2Vec2PhonemeCTCTokenizer(
        tmp_path / "vocab.json", do_phonemize=False
    )
    clips, heard = [sentences[0][0], sentences[1][0]], []
    for clip in clips:
        logits = model(features(clip, sampling_rate=16000, return_tensors="pt").input_values).logits
        heard.append(tokenizer.decode(logits[0].argmax(1)).replace(" ", ""))
    similarity = PhonemeSimilarity(str(tmp_path), "cpu")
    assert similarity(*clips, 16000) == pytest.approx(1 - jiwer.cer(*heard))
    with pytest.raises(Unscorable):
        similarity(clips[0][:100], clips[1], 16000)


def test_nisqa_is_downloaded_whole_or_not_at_all(sentences, hub, tmp_path, monkeypatch):
    from torchmetrics.functional.audio import nisqa as library

    monkeypatch.setattr(library, "NISQA_DIR", str(tmp_path))
    monkeypatch.setattr(library, "_load_nisqa_model", library._load_nisqa_model.__wrapped__)
    monkeypatch.setattr(opinion, "NISQA_URL", f"{hub.url}/lab/nisqa/resolve/main/nisqa.tar")
    with pytest.raises(ModelUnavailable, match=r"Save .* as .*nisqa\.tar"):
        opinion.load_nisqa()
    assert not list(tmp_path.iterdir())

    torch.manual_seed(0)
    checkpoint = {"args": NISQA, "model_state_dict": library._NISQADIM(NISQA).state_dict()}
    hub.put("lab/nisqa", {"nisqa.tar": saved(checkpoint)}, kind="model")
    predict, clip = opinion.load_nisqa(), np.resize(sentences[0][0], 25 * 16000)
    overall, *_ = library.non_intrusive_speech_quality_assessment(torch.tensor(clip), 16000)
    assert predict(clip, 16000) == pytest.approx(overall)
    assert predict(np.tile(clip, 2), 16000) == pytest.approx(overall)  # Too long for the library.


def test_utmos_gives_its_librarys_value_at_any_rate(sentences, tmp_path, monkeypatch):
    import utmos_pytorch
    from utmos_pytorch import utmos_torch

    shallow = utmos_torch.Wav2Vec2Config(encoder_layers=1)
    monkeypatch.setattr(utmos_torch, "Wav2Vec2Config", lambda: shallow)
    torch.manual_seed(0)
    torch.save(utmos_torch.UTMOSModel().state_dict(), tmp_path / opinion.UTMOS_FILE)
    monkeypatch.setattr(opinion, "UTMOS_REPO", str(tmp_path))
    clip = resample(resample(sentences[0][0][:16000], 16000, 12000), 12000, 16000)
    library = utmos_pytorch.UTMOSScoreTorch(str(tmp_path / opinion.UTMOS_FILE))
    score = opinion.load_utmos("cpu")(resample(clip, 16000, 48000), 48000)
    assert score == pytest.approx(library.score(torch.tensor(clip)).item(), abs=1e-4)


def test_a_model_is_announced_and_fetched_once_in_one_format(hub, capsys):
    files = {
        "config.json": "{}",
        "model.safetensors": b"1",
        "pytorch_model.bin": b"2",
        "run.py": "",
    }
    hub.put("lab/judge", files, kind="model")
    folder = fetch_pretrained("lab/judge")
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "model.safetensors"]
    assert "Downloading lab/judge" in capsys.readouterr().err
    asked = len(hub.server.requests)
    assert fetch_pretrained("lab/judge") == folder
    assert len(hub.server.requests) == asked
    assert "Downloading" not in capsys.readouterr().err
