"""Knowledge distillation: a small network, the student, learns to answer as a model does."""
