"""The Streaming and sort front ends. A front end only builds a logical plan."""
