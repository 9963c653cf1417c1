"""The code that the mrjob, Streaming and sort front ends share."""
