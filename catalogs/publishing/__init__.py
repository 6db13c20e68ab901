"""Publishing datasets and models on the Hugging Face Hub."""
