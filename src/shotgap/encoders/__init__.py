"""Images to features: backbones, their preprocessing, the adapter, and the feature cache."""
