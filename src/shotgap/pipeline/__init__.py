"""The classifier that a user deploys: fit, save, predict, assess, export, and what to label next."""
