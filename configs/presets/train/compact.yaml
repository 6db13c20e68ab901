# The default of every setting, and what the shipped models held out beyond the usual share, so that
# full-band voices and whole kinds of noise are unseen.
data:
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
