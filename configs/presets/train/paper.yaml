# The recipe of arXiv 2603.02641, for GPUs: 30 blocks that regress and 6 that correct, at batch 1
# on each of 8 A100s. The step counts, crop length and GAN weights are ours.
#
# The sources are those of the URGENT 2025 challenge, and EARS. Their download scripts and terms
# are at https://github.com/urgent-challenge/urgent2025_challenge. Put each under data/, or name
# your own with --speech, --noise and --rooms. Several are for non-commercial use only.
data:
  speech:
    - data/dns5/clean_fullband/read_speech  # https://github.com/microsoft/DNS-Challenge
    - data/LibriTTS  # https://www.openslr.org/60
    - data/VCTK  # https://datashare.ed.ac.uk/handle/10283/3443
    - data/wsj  # LDC93S6A and LDC94S13A, under licence from the LDC; convert SPHERE to WAV
    - data/ears  # https://github.com/facebookresearch/ears_dataset
    - data/mls-hq  # German, English, Spanish and French, by the challenge's script
    - data/common_voice  # Version 19: German, English, Spanish, French and Chinese, from Mozilla
  noise:
    - data/dns5/noise_fullband  # AudioSet and Freesound, with DNS5
    - data/wham_noise_48k  # http://wham.whisper.ai
    - data/FSD50K  # https://zenodo.org/records/4060432, less the clips that hold voices
    - data/fma_medium  # https://github.com/mdeff/fma
  rooms:
    - data/dns5/impulse_responses
  simulated_rooms: 0
  held_out_share: 0.005
  remove_hiss: false  # The paper relies on curation alone.

curation:
  cleanest_sources: [data/ears]

simulation:
  rate_weights: {8000: 1, 16000: 1, 22050: 1, 24000: 1, 32000: 1, 44100: 1, 48000: 1}
  untouched: 0
  noise: 1
  snr_db: [-5, 20]
  faint_noise: 0
  synthetic_noise: 0
  reverberation: 0.5
  vary_rooms: false
  rumble: 0
  colour: 0
  denoiser: 0
  gain_control: 0
  further: [0.25, 0.40, 0.20, 0.15]
  further_shares: [1, 1, 1, 1]
  codec_chains: 0
  speed: [1, 1]
  high_voices: 0
  equaliser_db: 0
  level_jump: 0
  whisper: 0
  narrow_targets: 0

networks:
  regression: {kind: paper_offline, blocks: 30}
  generator: {kind: paper_offline, blocks: 6}
  realtime: {kind: paper_realtime}

regression: &stage
  steps: 1000000
  batch: 1
  seconds: 3
  exits: 1
  optimiser: adamw
  learning_rate: 2e-4
  weight_decay: 0.01
  loss: {semamba: 1, magnitude: 0, complex: 0, snr: 0, loudness: 0}

gan: &gan
  <<: *stage
  steps: 200000
  discriminator: multi_band
  adversarial: 0.05
  feature_matching: 0.5
  discriminator_width: 64
  discriminator_learning_rate: 2e-4
  # The correction is a waveform, with no predicted phase for SEMamba's terms to read.
  loss: {magnitude: 70, complex: 30, snr: 0, loudness: 0, log_spectrum: 0, mel: 0}

finetune: {<<: *gan, steps: 20000}
realtime: *stage
realtime_exits: {<<: *stage, steps: 200000, trunk_share: 0.1}
realtime_gan: {<<: *gan, steps: 100000}

evaluation:
  clips: 200

machine:
  validate_every: 10000
  checkpoint_minutes: 15
