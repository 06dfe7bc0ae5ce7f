"""What everything else stands on: errors, cancelling, sizes and pacing. It runs on devices too."""
