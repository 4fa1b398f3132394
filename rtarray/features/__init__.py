"""From each talker's beam to what an acoustic model scores."""
