# The small budgets behind the ablations in docs/figures.md.
extends: compact
networks:
  generator: {kind: compact, blocks: 1, width: 48, inner: 64}
regression: {steps: 600, batch: 12, reuse: 3, learning_rate: 4e-3}
gan:
  steps: 300
  batch: 12
  reuse: 3
  learning_rate: 2e-3
  discriminator: multi_band
  discriminator_learning_rate: 5e-4
  adversarial: 0.05
  feature_matching: 0.5
  loss: {magnitude: 70, complex: 20, loudness: 1.5, log_spectrum: 0.1, mel: 0}
evaluation:
  clips: 19
  rates: [16000]
  degradations: [noise, reverberation]
  metrics: [PESQ, LSD, DNSMOS]
