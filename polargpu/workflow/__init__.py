"""The parts of a run that know the study file. `polargpu.pipeline` puts them in order."""
