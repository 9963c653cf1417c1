"""The front end for mrjob scripts. `mrfast.mrjob` is the API that the scripts call."""
