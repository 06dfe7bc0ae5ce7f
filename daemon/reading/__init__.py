"""Looking into files and output without moving them: windows, last lines, matching lines and pictures."""
