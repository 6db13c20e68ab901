"""The checks that keep the original where enhancement did harm."""
