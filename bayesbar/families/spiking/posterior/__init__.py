"""The posterior of a spiking network."""
