"""The Hadoop Streaming front end, whose phases are external programs."""
