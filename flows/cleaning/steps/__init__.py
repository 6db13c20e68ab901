"""What is done to each clip, one file a step."""
