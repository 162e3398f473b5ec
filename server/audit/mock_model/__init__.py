"""The scripted model: an endpoint on loopback that stands in for a provider."""
