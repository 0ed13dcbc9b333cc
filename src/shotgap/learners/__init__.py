"""Support features to a linear classifier. Every learner is batched over episodes and differentiable."""
