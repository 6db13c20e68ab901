"""Files that describe one recording: transcripts, labels, TextGrids, JSON and captions."""
