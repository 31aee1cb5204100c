"""Who is near whom, and what it costs their metrics to differ."""
