"""Minimax fits, highest power first, that are free of branches."""

# log(1 + x) = x * P(x) on [0, 1]; relative error 2e-7.
LOG1P = (
    -0.00853919845,
    0.0440895963,
    -0.107681664,
    0.177452381,
    -0.244954616,
    0.332754796,
    -0.499974054,
    0.999999806,
)

# 2 ** x = P(x) on [0, 1]; relative error 1e-7.
EXP2 = (0.00186713011, 0.00901703022, 0.0557999132, 0.24016445, 0.693151312, 1.0)

# Shorter fits, for use beside bfloat16 products, whose own rounding is 4e-3.
ROUGH_LOG1P = (-0.0743439667, 0.254028441, -0.486416842, 0.999607493)  # As LOG1P; 4e-4.
# On [-0.5, 0.5]; 1e-4. It is exact at zero, so that a slow decay keeps its rate.
ROUGH_EXP2 = (0.0550091177, 0.242211457, 0.693282962, 1.0)
