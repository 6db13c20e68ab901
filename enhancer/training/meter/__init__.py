"""Training the meter, on simulated scenes and on what Distill-MOS says of some of them."""
