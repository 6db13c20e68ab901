# Goes on from the shipped `compact` with 21 hours of speech and measured rooms:
#     speechwash train regression RUN --config found
#     speechwash train gan RUN --config found
# No shipped model has been trained with it.
data:
  speech:
    # One manifest with a `speaker` for each clip of: LibriSpeech (https://www.openslr.org/12;
    # test-clean and parts of train-clean-100) as libri_NUMBER,
    # VCTK as vctk_pNUMBER, LJSpeech, festvox-ru, and the voices Kathleen, Kerstin,
    # Nathalie and Flemishguy (https://github.com/rhasspy).
    - data/speech.jsonl
    - data/suttacentral.jsonl  # Bhante Sujato's readings for SuttaCentral
  noise:
    # esc10/ (https://github.com/karolpiczak/ESC-50), musan/ (https://www.openslr.org/17), ambient
    # recordings from Freesound, Sonic Pi's samples, and OpenClonk's and Efface Studios' music.
    - data/noise
  rooms:
    # A folder for each room: air-NAME from the Aachen Impulse Response database, and conner-NAME from
    # Conner's Impulse Response Library (its rooms and outdoor places).
    - data/rooms
  held_out:
    - vctk_p238
    - vctk_p301
    - vctk_p360
    - vctk_p362
    - vctk_p374
    - esc10/*/5-*
    - esc10/person_sneeze/*
    - ambient/boat
    - ambient/storm
    - air-meeting
    - air-kitchen
    - conner-old-home
    - conner-arroyo-house

curation: {cut: -1, opinion_share: 0.65}
simulation:
  rate_weights: {16000: 80}
  untouched: 0.12
regression: {init: compact, steps: 3000, batch: 10, seconds: 3, learning_rate: 6e-4}
gan: {steps: 3500, batch: 4, seconds: 3}
meter:
  music: [music/*, "sonic-pi/[abdegt]*", "sonic-pi/loop_[!3]*", sonic-pi/perc_bell*]
