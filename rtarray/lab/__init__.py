"""Training, simulation and scoring. The daemon never imports this."""
