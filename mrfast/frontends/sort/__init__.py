"""The front end of `mrfast sort`."""
